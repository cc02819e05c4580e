"""The few calls through which the libraries' modules reach the trace."""

from __future__ import annotations

from .._rules.calls import ignores_errors, shows_warnings_as_usual


def is_quiet() -> bool:
    """Return whether arithmetic runs no handler of the program's, for an error or a warning."""
    return ignores_errors() and shows_warnings_as_usual()
