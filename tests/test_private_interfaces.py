"""Each test fails if something private of Python's, NumPy's or xarray's has moved."""

import contextvars
import warnings

import numpy as np
import pytest
from fusing import X

from cuwhere._adapters import errstate, warning_filters
from cuwhere._adapters.methods import BEHIND_METHODS
from cuwhere._fuse.capture.call import unseen
from cuwhere._fuse.replay.values import takes_writes
from cuwhere._fuse.wrappers import xarray


def test_numpy_keeps_its_error_state_in_one_context_variable():
    before, modes = errstate.error_state(), np.geterr()
    with np.errstate(all="raise", call=print):
        raising = errstate.error_state()
    assert raising is not before is errstate.error_state()
    assert errstate.modes(raising) == {"raise"}

    def divide():
        errstate.set_error_state(raising)
        assert np.geterrcall() is print
        return X / 0

    with pytest.raises(FloatingPointError):
        contextvars.copy_context().run(divide)
    assert np.geterr() == modes


@pytest.mark.parametrize("name", BEHIND_METHODS)
def test_a_method_of_numpys_calls_the_function_that_is_inlined_for_it(name):
    with pytest.raises(np.exceptions.AxisError) as caught:
        getattr(X, name)(axis=2)
    assert caught.tb.tb_next.tb_frame.f_code is BEHIND_METHODS[name].__code__
    assert BEHIND_METHODS[name](X, 0, "f8").tobytes() == getattr(X, name)(0, "f8").tobytes()


def test_a_dispatcher_of_numpys_wraps_the_python_that_it_runs():
    with pytest.raises(np.exceptions.AxisError) as caught:
        np.roll(X, 1, 2)
    assert caught.tb.tb_next.tb_frame.f_code is np.roll.__wrapped__.__code__


def test_the_bits_of_an_arrays_flags():
    unaligned = np.zeros(9, "u1")[1:].view("f4")
    refusing = np.broadcast_to(X, X.shape), np.broadcast_arrays(X[0], X)[0], unaligned
    assert [*map(takes_writes, (X, X.T, *refusing))] == [True, True, False, False, False]


def test_xarray_keeps_a_variables_array_in_one_attribute():
    labelled, other = pytest.importorskip("xarray").DataArray(X, {"y": X[:, 0]}, ("y", "x")), X + 1
    own, coordinate = xarray.variables_of(labelled)
    assert (xarray.held(own) is X, coordinate is labelled["y"].variable) == (True, True)
    twin = xarray.over(labelled, {None: other})
    assert (twin.data is other, twin.xindexes["y"] is labelled.xindexes["y"]) == (True, True)
    assert labelled.data is X
    xarray.share(twin, twin.variable, own)
    assert twin.variable is own
    group = labelled.to_dataset(name="a")
    twin = xarray.over(group, {"a": other})
    assert (twin["a"].data is other, group["a"].data is X) == (True, True)
    xarray.share(twin, twin.variables["a"], own)
    assert any(variable is own for variable in xarray.variables_of(twin))


def test_warnings_do_not_count_an_unseen_frame():
    def between():
        warnings.warn("for the caller's caller", stacklevel=2)

    through = unseen(lambda: between())
    with warnings.catch_warnings(record=True, action="always") as caught:
        through()
    assert [warning.filename for warning in caught] == [__file__]


def test_the_list_of_warning_filters():
    with warnings.catch_warnings(action="error"):
        assert warning_filters.filters()[0] == ("error", None, Warning, None, 0)
        with warning_filters.ignored_in("<quiet>"):
            compile("1 is 1", "<quiet>", "eval")
            with pytest.raises(SyntaxError):
                compile("1 is 1", "<other>", "eval")
        assert warning_filters.may_raise(RuntimeWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        assert not warning_filters.may_raise(RuntimeWarning)
