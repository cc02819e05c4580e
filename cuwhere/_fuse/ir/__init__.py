"""The log of a call's deferred operations, and the programs that compute it.

Nothing here holds a caller's array or number. Each has a numbered register, in a side table that
only `replay` sees.
"""
