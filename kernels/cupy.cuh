// The ufuncs that CuPy defines otherwise than NumPy, for `fuse`. `_plan/cupy_ufuncs.py` lists them.
//
// Their float arithmetic is plain C++, as CuPy's is, so that the compiler flushes subnormals and
// merges a multiply with an add where it does for CuPy.

namespace cupy_ufunc {

// A float to an integer. It saturates at 32 or 64 bits, and a narrower result then wraps.
template <class To, class From> INLINE To copy(From a) {
  constexpr bool LONG = sizeof(To) == 8, SIGNED = is_signed<To>;
  if constexpr (same<From, float>) {
    if constexpr (LONG) return SIGNED ? __float2ll_rz(a) : __float2ull_rz(a);
    else return To(SIGNED ? __float2int_rz(a) : __float2uint_rz(a));
  } else {
    if constexpr (LONG) return SIGNED ? __double2ll_rz(a) : __double2ull_rz(a);
    else return To(SIGNED ? __double2int_rz(a) : __double2uint_rz(a));
  }
}

// Each takes the type of its result, and then its operands widened.
#define OF_CUPY(name, parameters, ...) \
  template <class To, class T> INLINE T name parameters { return __VA_ARGS__; }

OF_CUPY(multiply_add, (T a, T b, T c), a * b + c)
OF_CUPY(floor_divide, (T a, T b), ufunc::floor(a / b))
// CuPy rounds the quotient of two bfloat16 before it multiplies.
OF_CUPY(remainder, (T a, T b),
        a - (same<To, BFloat> ? widened(narrowed<To>(floor_divide<To>(a, b))) : floor_divide<To>(a, b)) * b)
OF_CUPY(fmod, (T a, T b), b ? copy<T>(::fmod(double(a), double(b))) : 0)
OF_CUPY(reciprocal, (T a), a ? ufunc::reciprocal(a) : 0)

// A limit that is NaN is no limit.
OF_CUPY(clip, (T a, T low, T high),
        ufunc::less(high, low) ? high : ufunc::less(a, low) ? low : ufunc::less(high, a) ? high : a)

OF_CUPY(deg2rad, (T a), ufunc::multiply(a, widened(cast<To>(ufunc::PI / 180))))
OF_CUPY(rad2deg, (T a), ufunc::multiply(a, widened(cast<To>(180 / ufunc::PI))))
OF_CUPY(radians, (T a), deg2rad<To>(a))
OF_CUPY(degrees, (T a), rad2deg<To>(a))

// A GPU sees only 32 bits of the count.
OF_CUPY(left_shift, (T a, T b), ufunc::left_shift(a, T(u32(b))))
OF_CUPY(right_shift, (T a, T b), ufunc::right_shift(a, T(u32(b))))

template <class To, class T> INLINE T power(T base, T exponent) {
  if constexpr (is_signed<T>) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  }
  return ufunc::power(base, exponent);
}

OF_CUPY(power_by_scalar, (T a, T b), ufunc::power_by_scalar<false>(a, b))

}  // namespace cupy_ufunc
