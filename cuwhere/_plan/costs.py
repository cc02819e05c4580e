"""The ufuncs, by name, that are worth skipping where their results are not needed."""

from .special import SPECIAL

TRANSCENDENTAL = frozenset(
    """power float_power cbrt hypot exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sin cos
    tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh""".split()
)
SLOW = TRANSCENDENTAL | SPECIAL | {"floor_divide", "remainder", "fmod", "gcd", "lcm", "ldexp"}
DIVIDING = frozenset({"divide", "reciprocal", "sqrt"})
# The host divides and takes roots in vectors, unless the items are complex.
COSTLY_ON_HOST = SLOW | {"nextafter", "spacing"}
COSTLY_ON_HOST_IF_COMPLEX = DIVIDING | {"absolute", "sign"}
COSTLY_ON_DEVICE = SLOW | DIVIDING | {"frexp", "modf"}

STORING = 8  # additions, which cost as much as storing a value and reading it again
LONG_SELECTION = 64  # additions at full size, after which a selection is extracted
