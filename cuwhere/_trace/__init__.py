"""What one call of a fused function has deferred, and when that is computed.

A stand-in is a view of a buffer, and a buffer holds a node for its present value. A write replaces
that node, so older values keep their meaning. When in doubt, values are computed.
"""
