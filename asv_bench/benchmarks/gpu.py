"""The GPU's graphs in asv."""

from __future__ import annotations

from .harness.device_timing import WHOLE
from .harness.graph import Measured, graph, measured
from .tables import caller_times, card


class CardApplications:
    track_kernels = graph(card.APPLICATIONS, "GPU, applications: kernels' time")
    track_call = graph(card.APPLICATIONS, "GPU, applications: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return measured(card.APPLICATIONS)


class CardReductions:
    track_kernels = graph(card.REDUCTIONS, "GPU, reductions: kernels' time")
    track_call = graph(card.REDUCTIONS, "GPU, reductions: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return measured(card.REDUCTIONS)


class CardFunctions:
    track_kernels = graph(card.FUNCTIONS, "GPU, whole functions: kernels' time")
    track_call = graph(card.FUNCTIONS, "GPU, whole functions: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return measured(card.FUNCTIONS)


class CardLayouts:
    track_kernels = graph(card.LAYOUTS, "GPU, where(c, x, y) by layout: kernels' time")
    track_call = graph(card.LAYOUTS, "GPU, where(c, x, y) by layout: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return measured(card.LAYOUTS)


class CardStatements:
    track_kernels = graph(card.STATEMENTS, "GPU, whole statements: kernels' time")
    track_call = graph(card.STATEMENTS, "GPU, whole statements: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return measured(card.STATEMENTS)


class CardViews:
    track_kernels = graph(card.VIEWS, "GPU, views: kernels' time")
    track_call = graph(card.VIEWS, "GPU, views: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return measured(card.VIEWS)


class CardIndices:
    track_kernels = graph(card.INDICES, "GPU, where(mask) and extract: kernels' time")
    track_call = graph(card.INDICES, "GPU, where(mask) and extract: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return measured(card.INDICES)


class CallerPrograms:
    track_time = graph(caller_times.PROGRAMS, "No GPU timing. Queueing a program: time")

    def setup_cache(self) -> Measured:
        return measured(caller_times.PROGRAMS)


class CallerLibrary:
    track_time = graph(caller_times.LIBRARY, "No GPU timing. Queueing a CuPy function: time")

    def setup_cache(self) -> Measured:
        return measured(caller_times.LIBRARY)
