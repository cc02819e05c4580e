"""What a leaf remembers of where its data came from."""

import numpy as np

from cuwhere._graph.node import leaf
from cuwhere._graph.operands import node_of
from cuwhere._graph.views import viewed, whole


def test_a_view_of_a_view_has_the_first_leaf_as_its_base():
    array = np.arange(9)
    base = leaf(node_of(array).type, array, id(array), source=array)
    once = viewed(base, whole((9,)).indexed(np.s_[1:]))
    twice = viewed(once, whole((8,)).indexed(np.s_[::2]))
    assert base.base is None and twice.base is base
    assert twice.source is array
    assert twice.data.tolist() == twice.view.of(array).tolist() == [1, 3, 5, 7]
