"""Order between our work and that of the libraries whose arrays we borrow.

Version 3 of the CUDA array interface asks for both directions: the consumer waits for the
producer's stream before it reads, and the producer's stream for the consumer's work after.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import cupy

from .._plan.access import Array

LEGACY_STREAM = 1  # the interface's name for stream 0


@contextlib.contextmanager
def ordered(arrays: Iterable[Array]) -> Iterator[None]:
    """Each exporter is asked anew, as its stream may have changed since the view was made."""
    exporters = (getattr(array, "exporter", None) for array in arrays)
    streams = {e.__cuda_array_interface__.get("stream") for e in exporters if e is not None}
    ours = cupy.cuda.get_current_stream().ptr or LEGACY_STREAM
    producers = streams - {None, ours}
    for producer in producers:
        _make_wait(ours, producer)
    try:
        yield
    finally:
        for producer in producers:
            _make_wait(producer, ours)


def is_capturing(device: int) -> bool:
    """Whether that device's current stream is being captured in a graph."""
    stream = cupy.cuda.get_current_stream(device)
    return bool(stream.ptr) and stream.is_capturing()  # the legacy stream never is


def _make_wait(waiting: int, awaited: int) -> None:
    event = cupy.cuda.Event(disable_timing=True)
    cupy.cuda.runtime.eventRecord(event.ptr, awaited)
    cupy.cuda.runtime.streamWaitEvent(waiting, event.ptr)
