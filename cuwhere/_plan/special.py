"""The ufuncs of `scipy.special` that a pass may hold. SciPy is imported by whoever calls one."""

from __future__ import annotations

import sys

# These keep no state and never call Python, unless `special.errstate` asks for errors. Others warn
# or raise on their data, from whichever thread meets it.
SPECIAL = frozenset(
    """erf erfc erfcx erfi dawsn wofz voigt_profile ndtr log_ndtr ndtri ndtri_exp erfcinv owens_t
    expit logit log_expit exprel expm1 log1p exp2 exp10 cbrt cosm1 sindg cosdg tandg cotdg xlogy
    xlog1py entr rel_entr kl_div huber pseudo_huber boxcox boxcox1p inv_boxcox inv_boxcox1p gamma
    gammaln loggamma gammasgn rgamma psi beta betaln binom poch gammainc gammaincc chdtr chdtrc exp1
    expi i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e y0 y1 ellipk ellipkm1 ellipe spence zetac agm""".split()
)
SPECIAL_ON_DEVICE = ("erf", "erfc", "ndtr", "expit")


def is_special(function: object) -> bool:
    name = getattr(function, "__name__", "")
    return name in SPECIAL and getattr(sys.modules.get("scipy.special"), name, None) is function


def reports_errors() -> bool:
    """Whether `special.errstate` asks for any. None of these functions allocates memory."""
    modes = sys.modules["scipy.special"].geterr()
    return any([mode != "ignore" for error, mode in modes.items() if error != "memory"])
