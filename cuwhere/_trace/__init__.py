"""`fuse`: stand-ins for a function's arrays, which record what is done and compute it late.

A stand-in is a view of a buffer, and a buffer holds a node for its present value. A write replaces
that node, so older values keep their meaning. When in doubt, values are computed.
"""
