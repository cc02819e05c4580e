"""Plain records and pure functions: all that is decided without touching data."""
