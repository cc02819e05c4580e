"""Sees each pass that really starts, at the last step before native code."""

import contextlib

from cuwhere._cpu.team import Task

_logs = []


@contextlib.contextmanager
def watch():
    """A list that gains "cpu" or "cuda" with every pass."""
    _logs.append(seen := [])
    try:
        yield seen
    finally:
        _logs[:] = [log for log in _logs if log is not seen]


def _note(backend):
    for log in _logs:
        log.append(backend)


def watch_the_host():
    run = Task.run

    def watched(task, *arguments):
        run(task, *arguments)
        if task.owner:  # the task that emits indices has no program
            _note("cpu")

    Task.run = watched


def watch_the_device():
    """Before the first launch, since a call keeps its kernel."""
    from cuwhere._cuda.launch import Launcher

    compile_kernel = Launcher._compile

    def watched(launcher, *arguments):
        kernel = compile_kernel(launcher, *arguments)
        return lambda *launch: kernel(*launch) or _note("cuda")

    Launcher._compile = watched
