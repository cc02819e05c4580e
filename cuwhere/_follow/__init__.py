"""The fused function: a private copy of it is run, in which every operation calls a hook.

Code that has not been read meets only real arrays, with every earlier write in them. So each hook
decides what its callee is: understood, followed, contained or unread. See `callees`.
"""
