"""The fused function: a private copy of it is run, in which every operation calls a hook.

Code that has not been read meets only real arrays, with every earlier write in them. So each hook
decides what kind its callee is, and any doubt makes that opaque. See `kinds`.
"""
