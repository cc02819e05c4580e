"""The scheduler is a pure function of a log, so these tests have no arrays."""

import operator

import numpy as np
import pytest
from logs import Script

from cuwhere._fuse.ir.draft import Needs
from cuwhere._fuse.ir.program import EVERYTHING, Allocate, Extract, Launch, Request, Scope
from cuwhere._fuse.ir.structure import structure_of
from cuwhere._fuse.schedule import remainder


@pytest.fixture
def do():
    return Script()


def kinds(program):
    return [type(instruction.operation) for instruction in program.instructions]


def steps(program):
    """The names of each pass's steps."""
    launches = [i.operation for i in program.instructions if type(i.operation) is Launch]
    return [" ".join(str(step.op) for step in launch.call.statement.tape) for launch in launches]


def test_values_of_one_shape_share_a_pass_and_dead_ones_are_not_stored(do):
    x = do.array()
    doubled = do(np.multiply, x, 2)
    unused = do(np.sin, x)
    root, total = do(np.sqrt, doubled), do(np.sum, doubled)
    program = do.program(root, total)
    assert steps(program) == ["multiply sqrt"]
    assert program.instructions[0].results == (root.buffer, total.buffer)
    assert steps(do.program(root, unused)) == ["sin multiply sqrt"]


def test_scheduling_leaves_the_log_as_it_was(do):
    x = do.array()
    do(operator.iadd, x, 1)
    result, before = do(np.exp, x), str(do.log)
    assert str(do.program(result)) == str(do.program(result))
    assert str(do.log) == before


def test_what_reads_an_array_runs_before_the_pass_that_writes_it(do):
    x = do.array()
    row = do(np.negative, do(operator.getitem, x, 0))
    do(operator.iadd, x, 1)
    assert steps(do.program(row)) == ["negative", "add"]


def test_a_write_waits_for_the_readers_of_an_array_that_overlaps_it(do):
    x = do.array()
    other, apart = do.array((9,), overlaps=[x]), do.array((9,))
    reader, bystander = do(np.sin, other), do(np.cos, apart)
    do(operator.iadd, x, 1)
    assert steps(do.program(reader, bystander, request=Request((x.buffer,)))) == ["sin", "add"]


def test_a_rule_asks_for_what_it_cannot_wait_for(do):
    total = do(np.sum, do(np.exp, x := do.array()), 0)
    with pytest.raises(Needs) as raised:
        do(np.divide, x, total)
    assert raised.value.request.wanted == (total.buffer,)


@pytest.mark.parametrize(("function", "is_stored"), [(np.negative, False), (np.exp, True)])
def test_a_shared_value_is_stored_only_if_that_is_cheaper(do, function, is_stored):
    shared = do(function, do.array())
    total = do(np.sum, shared)
    program = do.program(shared, total, request=Request((total.buffer,)))
    assert (shared.buffer in program.instructions[0].results) == is_stored
    assert bool(program.carried.entries) != is_stored


def test_an_array_is_freed_after_the_last_pass_that_reads_it(do):
    small, large, unread = do.array((9,)), do.array(), do.array((7,))
    do(np.sin, unread)
    program = do.program(do(np.exp, small), do(np.exp, large))
    first, second = program.instructions
    assert program.frees == (unread.buffer,)
    assert small.buffer in first.frees and large.buffer in second.frees


def test_a_selection_is_extracted_and_leaves_the_log(do):
    x = do.array()
    picked = do(np.negative, do(operator.getitem, x, do(np.greater, x, 0)))
    program = do.program(picked, request=Request((picked.buffer,), (), Scope.FOR_ITEMS))
    assert kinds(program) == [Extract] and not program.carried.entries


def test_a_reduction_of_a_stencil_reads_what_that_has_written(do):
    x = do.array()
    do(operator.iadd, x, do(np.roll, do.array(), 1, 0))
    program = do.program(do(np.max, x))
    assert Allocate not in kinds(program) and steps(program)[-1] == ""


def test_a_selection_shares_the_costly_steps_of_a_live_value(do):
    wave = do(np.sin, do(np.exp, x := do.array()))
    picked = do(operator.getitem, do(np.negative, wave), do(np.greater, x, 0))
    assert str(do.program(wave, picked)).count("sin") == 1


def test_zeros_take_no_pass(do):
    assert kinds(do.program(do(np.zeros, (1 << 20, 1 << 20)))) == [Allocate]


def test_every_round_of_a_loop_leaves_an_equal_log(do):
    def after_a_round(x, waiting):
        do(np.sin, x)
        total = do(np.sum, do(np.exp, x))
        program = do.program(waiting, total, request=Request((total.buffer,), (), Scope.ALONE))
        return structure_of(program.carried)

    waiting = do(np.negative, x := do.array())
    assert after_a_round(x, waiting) == after_a_round(x, waiting)
    assert after_a_round(x, waiting) != after_a_round(x, do(np.positive, x))


def test_an_interrupted_program_leaves_the_writes_that_it_has_not_made(do):
    first, second = do.array(), do.array((9,))
    do(operator.iadd, first, 1), do(operator.iadd, second, 1)
    left = [remainder(do.log, (), EVERYTHING, done).writers for done in range(3)]
    assert left == [(first.buffer, second.buffer), (second.buffer,), ()]
