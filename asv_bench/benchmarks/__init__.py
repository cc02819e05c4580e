"""Each benchmark is a `Table`. `host` and `gpu` show them to asv, and `..report` prints them.

asv imports this package as `benchmarks`, so nothing in it may import from above. It also runs
them on old commits, so importing a module must not call cuwhere.
"""
