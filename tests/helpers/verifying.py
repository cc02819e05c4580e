"""Checks every log and program that is made, and that each result has its foreseen type."""

from cuwhere._fuse.ir.verify import verify_log, verify_program, verify_remainder
from cuwhere._fuse.ir.versions import Found
from cuwhere._fuse.replay import deferring, programs


def verify_everything():
    learned, schedule, fill = deferring.learned, programs.schedule, programs.fill

    def verified_step(*given):
        step = learned(*given)
        if step.next:
            verify_log(step.next.log)
        return step

    def verified_program(log, live, request):
        program = schedule(log, live, request)
        verify_program(program, log, request)
        if (done := len(program.instructions) // 2) > 0:
            verify_remainder(program, done, programs.remainder(log, live, request, done))
        return program

    def verified_fill(proxy, array):
        form = proxy._form
        version = proxy._trace.place.log.latest()[0].get(proxy._number)
        if not (form.is_masked or type(version) is Found):
            assert (array.shape, array.dtype) == (form.type.shape, form.dtype)
            steps = zip(array.shape, array.strides, form.type.access.strides)
            assert not array.size or all(n == 1 or real == ours for n, real, ours in steps)
        fill(proxy, array)

    deferring.learned, programs.schedule = verified_step, verified_program
    programs.fill = verified_fill
