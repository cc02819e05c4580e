"""Process-wide settings, which `options` changes."""

from __future__ import annotations


class Settings:
    def __init__(self) -> None:
        self.threads: int | None = None  # None for as many as the process may use
        self.scheduler = "pool"
        self.min_size = 32768
        self.spare_memory: int | None = None  # None for a share of what the process may use
        # Host items that NumPy may yet serve. Loading the kernels costs about as much as it
        # takes NumPy to select these, so a process that selects fewer loads nothing.
        self.allowance = 4_000_000

    def leaves_to_numpy(self, items: float) -> bool:
        """Whether these items fit the allowance, which they then use up."""
        fits = items < self.allowance and self.min_size > 0
        self.allowance = self.allowance - int(items) if fits else 0
        return fits


settings = Settings()
