"""What each of NumPy's operations appends to a log, one family to a file.

A rule takes a draft of the log and then the operation's own arguments, with a `Ref` for each array.
It raises `Declined` when in doubt, and the library runs the operation instead. Importing a family
enters it in the table of `_adapters/operations`.
"""

from . import (  # noqa: F401
    assignment,
    choices,
    conversions,
    creation,
    indices,
    joins,
    lookups,
    placing,
    readers,
    reductions,
    shifts,
    views,
)
