"""Guarded entries, by which a repeated call skips its body.

One call runs a second rewritten copy of the function, whose hooks note all that the body reads and
does. The reads become guards, and the passes, library calls and stores become a list of actions.
Whatever no hook here knows means that there is no entry.
"""
