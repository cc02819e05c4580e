"""The GPU's graphs in asv: times on a card, and counts under the simulator."""

from __future__ import annotations

from . import card, counts, launches
from .graph import Measured, graph


class CardLayouts:
    track_time = graph(card.LAYOUTS, "GPU, where(c, x, y) by layout: time")

    def setup_cache(self) -> Measured:
        return dict(card.LAYOUTS.run())


class CardStatements:
    track_time = graph(card.STATEMENTS, "GPU, whole statements: time")

    def setup_cache(self) -> Measured:
        return dict(card.STATEMENTS.run())


class CardIndices:
    track_time = graph(card.INDICES, "GPU, where(mask) and extract: time")

    def setup_cache(self) -> Measured:
        return dict(card.INDICES.run())


class Launches:
    track_time = graph(launches.TABLE, "Small calls on CuPy arrays: host time")

    def setup_cache(self) -> Measured:
        return dict(launches.TABLE.run())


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


class CountedIndices:
    track_instructions = graph(
        counts.INDICES, "Simulated GPU, where(mask) and extract", "instructions an item"
    )

    def setup_cache(self) -> Measured:
        return dict(counts.INDICES.run())
