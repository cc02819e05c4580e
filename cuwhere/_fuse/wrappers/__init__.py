"""Other libraries' objects that wrap arrays, behind the one protocol of `protocol`.

When in doubt, the library runs the operation, on real arrays. No library is imported here: whoever
made one of its objects has done that.
"""
