// NumPy's transcendental ufuncs, within the error that CUDA documents for each.
//
// CUDA's float32 functions obey -ftz=true. So where an argument is subnormal, or the result
// may be, they are left for the float64 ones.

namespace ufunc {

INLINE bool is_subnormal(float a) { return (bit_cast<u32>(a) << 1) - 1 < 0x00FFFFFFu; }

// `underflows` says whether a result of zero could have been subnormal.
#define MATH1(name, function, underflows)                      \
  INLINE double name(double a) { return ::function(a); }       \
  INLINE float name(float a) {                                 \
    const float near = ::function##f(a);                       \
    const bool doubtful = is_subnormal(a) || (underflows);     \
    return doubtful ? narrow(::function(widen(a))) : near;     \
  }
// For these a subnormal argument is its own result.
#define ODD(name, function)                                                  \
  INLINE double name(double a) { return ::function(a); }                     \
  INLINE float name(float a) { return is_subnormal(a) ? a : ::function##f(a); }
// And for these it is as good as zero.
#define EVEN(name, function)                             \
  INLINE double name(double a) { return ::function(a); } \
  INLINE float name(float a) { return ::function##f(a); }
#define MATH2(name, function)                                                      \
  INLINE double name(double a, double b) { return ::function(a, b); }              \
  INLINE float name(float a, float b) {                                            \
    const float near = ::function##f(a, b);                                        \
    const bool doubtful = is_subnormal(a) || is_subnormal(b) || (!truth(near) && truth(a)); \
    return doubtful ? narrow(::function(widen(a), widen(b))) : near;               \
  }
// A subnormal is scaled up by 2^24, whose logarithm is then taken off. CUDA's float64 logarithm
// tests its argument as a float32, and would take a tiny negative number for zero.
#define LOG(name, of_two)                                                  \
  INLINE double name(double a) { return ::name(a < 0 ? -1.0 : a); }       \
  INLINE float name(float a) {                                             \
    const bool tiny = is_subnormal(a);                                     \
    const float near = ::name##f(tiny ? multiply(a, 0x1p24f) : a);         \
    return tiny ? subtract(near, float(24 * of_two)) : near;               \
  }

LOG(log, 0.6931471805599453)
LOG(log2, 1.0)
LOG(log10, 0.3010299956639812)
MATH1(exp, exp, a < -87 && a > -104)
MATH1(exp2, exp2, a < -125 && a > -151)
MATH1(cbrt, cbrt, false)
ODD(expm1, expm1)
ODD(log1p, log1p)
ODD(sin, sin)
ODD(tan, tan)
ODD(arcsin, asin)
ODD(arctan, atan)
ODD(sinh, sinh)
ODD(tanh, tanh)
ODD(arcsinh, asinh)
ODD(arctanh, atanh)
EVEN(cos, cos)
EVEN(arccos, acos)
EVEN(cosh, cosh)
EVEN(arccosh, acosh)
MATH2(power, pow)
MATH2(arctan2, atan2)
MATH2(hypot, hypot)
BINARY(float_power, power(a, b))

// Those of `scipy.special`.
MATH1(erf, erf, false)
MATH1(erfc, erfc, a > 9 && a < 11)
MATH1(ndtr, normcdf, a < -12 && a > -15)

template <class T> INLINE T expit(T a) {
  const T small = exp(negative(absolute(a)));
  return divide(less(a, T(0)) ? small : T(1), add(T(1), small));
}

// A power whose exponent is the same for every item. NumPy is exact for these five, and `pow` is not.
// The root of -0 is -0 and that of -inf is NaN if KEEPS_SIGN, as in `sqrt`; `pow` makes both positive.
template <bool KEEPS_SIGN, class T> INLINE T power_by_scalar(T a, T b) {
  if (equal(b, T(2))) return multiply(a, a);
  if (equal(b, T(1))) return a;
  if (equal(b, T(0))) return T(1);
  if (equal(b, T(-1))) return divide(T(1), a);
  if (!equal(b, T(0.5))) return power(a, b);
  const bool drops_sign = !KEEPS_SIGN && (!truth(a) || !isfinite(a));
  return sqrt(drops_sign ? absolute(a) : a);
}

// Of integers; the exponent is never negative.
template <class T> INLINE T power(T base, T exponent) {
  T result = 1;
  for (; exponent; exponent >>= 1, base = square(base)) {
    if (exponent & 1) result = multiply(result, base);
  }
  return result;
}

constexpr double LN2 = 0.6931471805599453;

template <class T> INLINE T logaddexp(T a, T b) {
  if (equal(a, b)) return add(a, T(LN2));
  return add(maximum(a, b), log1p(exp(negative(absolute(subtract(a, b))))));
}

template <class T> INLINE T logaddexp2(T a, T b) {
  if (equal(a, b)) return add(a, T(1));
  const T rest = log1p(exp2(negative(absolute(subtract(a, b)))));
  return add(maximum(a, b), multiply(rest, T(1 / LN2)));
}

}  // namespace ufunc
