"""Code from a string, with source that `fuse` can find, as it finds a notebook's."""

import itertools
import linecache
import textwrap

_numbers = itertools.count()


def executed(source, namespace=None, name=None):
    """The namespace, once the source has run in it."""
    source, name = textwrap.dedent(source), name or f"<cell {next(_numbers) % 64}>"
    namespace = {"__name__": "cell"} if namespace is None else namespace
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace


def without_source(source, namespace):
    exec(textwrap.dedent(source), namespace)
    return namespace
