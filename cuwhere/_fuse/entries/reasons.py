"""Why a call gives no entry."""

DEPENDS_ON_ITEMS = "a number, a shape or a branch depends on an array's items"
NO_AXES = "it reads an array of no axes"
LEARNING = "it has yet to repeat the same operations"
OPAQUE = "it runs code that is not read, or stores a container that it has made"


class NoEntry(Exception):
    """The call did what an entry cannot repeat. The message says what."""
