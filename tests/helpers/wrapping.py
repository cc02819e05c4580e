"""Random functions of wrapped arrays, and all that a caller can see of their results."""

import itertools
import warnings

import numpy as np
from backends import assert_identical
from sources import executed
from watching import watch

from cuwhere import fuse

NUMBERS = "2 0 -1 0.5 1e300 300 True np.float32(3) np.float64(.1) np.int16(4) np.nan".split()


def random_function(rng, parameters, phrases, namespace, length):
    """A phrase's fields are drawn from `parameters` and the earlier results of that kind. Each is
    tried by itself, so that an error does not end the function."""
    names = {kind: [*given] for kind, given in parameters.items()}
    arguments = [name for kind, given in names.items() if kind.isupper() for name in given]
    lines, kept = [f"def function({', '.join(arguments)}):", "    errors = []"], []

    class Fields:
        def __getitem__(self, kind):
            return rng.choice(
                names[kind][-3:] if rng.random() < 0.6 and kind.isupper() else names[kind]
            )

    for at in range(length):
        kind, phrase = rng.choice(phrases)
        line, name = phrase.format_map(Fields()), f"v{at}"
        if kind:
            lines.append(f"    {name} = {parameters.get(kind, [None])[0]}")
            names.setdefault(kind, []).append(name)
            kept += [name] * (rng.random() < 0.6 or at == length - 1)
        lines += ["    try:", f"        {name} = {line}" if kind else f"        {line}"]
        lines += ["    except Exception as error:", f"        errors.append(({at}, repr(error)))"]
    lines.append(f"    return errors, [{', '.join(kept)}]")
    source, namespace = "\n".join(lines), dict(namespace)
    executed(source, namespace)
    return namespace["function"], source


def outcome(function, arguments):
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        errors, results = function(*arguments)
    return errors, [*results, *arguments], [(w.category, str(w.message)) for w in caught]


def assert_same_array(ours, theirs, note):
    assert type(ours) is type(theirs), note
    if theirs.dtype.kind in "OU":
        assert (ours.dtype, repr(ours.tolist())) == (theirs.dtype, repr(theirs.tolist())), note
        return
    if isinstance(theirs, np.ndarray):
        assert ours.flags.writeable == theirs.flags.writeable, note
    assert_identical(np.asarray(ours), np.asarray(theirs), any_nan=True, note=note)


def assert_same_seen(ours, theirs, note):
    """Of the plain data that a test's `seen` makes of a wrapper."""
    assert type(ours) is type(theirs), note
    if type(theirs) is dict:
        assert [*ours] == [*theirs], note
        for key in theirs:
            assert_same_seen(ours[key], theirs[key], f"{note} {key}")
    elif isinstance(theirs, np.ndarray | np.generic):
        assert_same_array(ours, theirs, note)
    else:
        assert repr(ours) == repr(theirs), note


def sharing(values, relation):
    return {
        (i, j) for (i, a), (j, b) in itertools.combinations(enumerate(values), 2) if relation(a, b)
    }


def same_as_plain(function, source, arguments, seen, relations, disturb=None):
    """`arguments()` makes the same ones each time. Returns the number of passes."""
    expected, passes = outcome(function, arguments()), 0
    try:
        for _ in range(2):  # the second call may repeat the first one's steps
            with watch() as launches:
                actual = outcome(fuse(function), arguments())
            passes += len(launches)
            assert (actual[0], actual[2]) == (expected[0], expected[2])
            ours, theirs = actual[1], expected[1]
            assert_same_seen(
                *(dict(enumerate(map(seen, side))) for side in (ours, theirs)), "value"
            )
            for relation in relations:
                assert sharing(ours, relation) == sharing(theirs, relation), relation.__name__
        for at in range(len(theirs)) if disturb else ():
            disturb(ours[at], at)
            disturb(theirs[at], at)
        assert_same_seen(*(dict(enumerate(map(seen, side))) for side in (ours, theirs)), "written")
    except BaseException as error:
        error.add_note(source)
        raise
    return passes
