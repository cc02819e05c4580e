"""The GPU's graphs in asv: times on a card, and counts under the simulator."""

from __future__ import annotations

from . import card, counts, launches
from .device_timing import WHOLE
from .graph import Measured, graph


class CardFunctions:
    track_kernels = graph(card.FUNCTIONS, "GPU, whole functions: kernels' time")
    track_call = graph(card.FUNCTIONS, "GPU, whole functions: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return dict(card.FUNCTIONS.run())


class CardLayouts:
    track_kernels = graph(card.LAYOUTS, "GPU, where(c, x, y) by layout: kernels' time")
    track_call = graph(card.LAYOUTS, "GPU, where(c, x, y) by layout: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return dict(card.LAYOUTS.run())


class CardStatements:
    track_kernels = graph(card.STATEMENTS, "GPU, whole statements: kernels' time")
    track_call = graph(card.STATEMENTS, "GPU, whole statements: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return dict(card.STATEMENTS.run())


class CardViews:
    track_kernels = graph(card.VIEWS, "GPU, views: kernels' time")
    track_call = graph(card.VIEWS, "GPU, views: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return dict(card.VIEWS.run())


class CardIndices:
    track_kernels = graph(card.INDICES, "GPU, where(mask) and extract: kernels' time")
    track_call = graph(card.INDICES, "GPU, where(mask) and extract: whole call", key=WHOLE)

    def setup_cache(self) -> Measured:
        return dict(card.INDICES.run())


class Launches:
    track_time = graph(launches.TABLE, "Small calls on CuPy arrays: host time")

    def setup_cache(self) -> Measured:
        return dict(launches.TABLE.run())


class LaunchesOfFunctions:
    track_time = graph(launches.FUNCTION, "A function on small CuPy arrays: host time")

    def setup_cache(self) -> Measured:
        return dict(launches.FUNCTION.run())


class CountedFunctions:
    track_launches = graph(
        counts.FUNCTIONS, "Simulated GPU, whole functions", "launches", key="{} launches"
    )

    def setup_cache(self) -> Measured:
        return dict(counts.FUNCTIONS.run())


class CountedLayouts:
    track_instructions = graph(
        counts.LAYOUTS, "Simulated GPU, where(c, x, y) by layout", "instructions an item"
    )

    def setup_cache(self) -> Measured:
        return dict(counts.LAYOUTS.run())


class CountedStatements:
    track_instructions = graph(
        counts.STATEMENTS, "Simulated GPU, whole statements", "instructions an item"
    )

    def setup_cache(self) -> Measured:
        return dict(counts.STATEMENTS.run())


class CountedViews:
    track_instructions = graph(counts.VIEWS, "Simulated GPU, views", "instructions an item")

    def setup_cache(self) -> Measured:
        return dict(counts.VIEWS.run())


class CountedIndices:
    track_instructions = graph(
        counts.INDICES, "Simulated GPU, where(mask) and extract", "instructions an item"
    )

    def setup_cache(self) -> Measured:
        return dict(counts.INDICES.run())
