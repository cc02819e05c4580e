"""Builds one pass by hand, with choices in its middle and several outputs."""

from cuwhere import Expression
from cuwhere._graph.lowering import Result, lower
from cuwhere._graph.operands import branch_of, node_of
from cuwhere._graph.operations import assigned, chosen
from cuwhere._plan.outputs import COUNT
from cuwhere._run import run


def where(*operands):
    return Expression(chosen([*map(branch_of, operands)]))


def select(conditions, choices, default):
    return Expression(chosen([*map(branch_of, (*conditions, *choices, default))], is_select=True))


def one_pass(stores, targets=(), counts=()):
    """The first values go to the targets, and the rest to new arrays."""
    outs = [*map(node_of, targets)]
    results = [Result(assigned(v._node, out.type), target=out) for v, out in zip(stores, outs)]
    results += [Result(value._node) for value in stores[len(outs) :]]
    return run(*lower([*results, *(Result(value._node, COUNT) for value in counts)]))
