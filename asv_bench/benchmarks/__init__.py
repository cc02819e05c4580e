"""The asv suite. `workloads` is the one table; `contenders` builds what is timed on it."""
