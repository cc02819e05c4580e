"""Each of `tables` times some `programs` beside `rivals`, with the `harness`.

`host` and `gpu` show the tables to asv, which imports this package as `benchmarks`, and on old
commits too. So no module may import from above, or call cuwhere when it is imported. The folders
have no `__init__.py`, or asv would import all of their modules, and fail where pandas is absent.
"""
