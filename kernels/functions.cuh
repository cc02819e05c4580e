// NumPy's ufuncs with exact results, by name. `_cuda/functions.py` lists them.
//
// A bool comes as 0 or 1 in a u8, and a 16-bit float widened. Floats are rounded at every step,
// which keeps the compiler from fusing a multiply with an add, and float32 avoids -ftz=true by
// being PTX.

// An item as a ufunc takes it. The sign of a computed NaN is open, so this need not keep it.
template <class T> INLINE auto widened(T value) {
  if constexpr (same<T, Bool>) return u8(truth(value));
  else if constexpr (same<T, Half>) return widen(value);
  else if constexpr (same<T, BFloat>) return cast<float>(value);
  else return value;
}

// And its result as an item.
template <class To, class From> INLINE To narrowed(From value) {
  if constexpr (same<To, From>) return value;
  else if constexpr (same<To, Bool>) return {u8(value != 0)};
  else if constexpr (same<To, Half>) return narrow(value);
  else if constexpr (same<To, BFloat>) return cast<To>(value);
  else return value;
}

template <class T> constexpr bool is_signed = same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;
// Wraps where signed arithmetic would be undefined.
template <class T> using Wrapping = typename Either<sizeof(T) == 8, u64, u32>::type;

namespace ufunc {

template <class A, class B> INLINE bool equal(A a, B b) {
  if constexpr (is_complex<A>) {
    return equal(a.re, b.re) && equal(a.im, b.im);
  } else if constexpr (same<A, float>) {
    u32 result;
    asm("set.eq.u32.f32 %0, %1, %2;" : "=r"(result) : "f"(a), "f"(b));
    return result;
  } else if constexpr (same<A, B>) {
    return a == b;
  } else {  // int64 against uint64, either way round
    return u64(a) == u64(b) && i64(a) >= 0;
  }
}

template <class A, class B> INLINE bool less(A a, B b) {
  if constexpr (is_complex<A>) {
    const bool ordered = equal(a.im, a.im) && equal(b.im, b.im);
    return (less(a.re, b.re) && ordered) || (equal(a.re, b.re) && less(a.im, b.im));
  } else if constexpr (same<A, float>) {
    u32 result;
    asm("set.lt.u32.f32 %0, %1, %2;" : "=r"(result) : "f"(a), "f"(b));
    return result;
  } else if constexpr (same<A, B>) {
    return a < b;
  } else if constexpr (same<A, i64>) {
    return a < 0 || u64(a) < b;
  } else {
    return b >= 0 && a < u64(b);
  }
}

template <class A, class B> INLINE bool less_equal(A a, B b) {
  if constexpr (same<A, float>) {
    u32 result;
    asm("set.le.u32.f32 %0, %1, %2;" : "=r"(result) : "f"(a), "f"(b));
    return result;
  } else {
    return less(a, b) || equal(a, b);
  }
}

template <class T> INLINE bool isfinite(T value) {
  if constexpr (is_complex<T>) return isfinite(value.re) && isfinite(value.im);
  else if constexpr (same<T, float>) return bit_cast<u32>(value) << 1 < 0xFF000000u;
  else if constexpr (same<T, double>) return bit_cast<u64>(value) << 1 < 0xFFEull << 52;
  else return true;
}

#define PTX1(name, instruction, of_double)            \
  INLINE float name(float a) {                        \
    asm(instruction " %0, %0;" : "+f"(a));            \
    return a;                                         \
  }                                                   \
  INLINE double name(double a) { return of_double; }
#define PTX2(name, instruction, of_double)                            \
  INLINE float name(float a, float b) {                               \
    float result;                                                     \
    asm(instruction " %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));  \
    return result;                                                    \
  }                                                                   \
  INLINE double name(double a, double b) { return of_double; }
#define UNARY(name, value) template <class T> INLINE auto name(T a) { return value; }
#define BINARY(name, value) template <class T> INLINE auto name(T a, T b) { return value; }

PTX2(add, "add.rn.f32", __dadd_rn(a, b))
PTX2(subtract, "sub.rn.f32", __dsub_rn(a, b))
PTX2(multiply, "mul.rn.f32", __dmul_rn(a, b))
PTX2(divide, "div.rn.f32", __ddiv_rn(a, b))
PTX1(sqrt, "sqrt.rn.f32", __dsqrt_rn(a))
PTX1(rint, "cvt.rni.f32.f32", ::rint(a))
PTX1(floor, "cvt.rmi.f32.f32", ::floor(a))
PTX1(ceil, "cvt.rpi.f32.f32", ::ceil(a))
PTX1(trunc, "cvt.rzi.f32.f32", ::trunc(a))

// Signs are set on the bits, as PTX's `neg` and `abs` leave a NaN's open. Written in C++, these
// could be turned back into those.
#define ON_SIGN(name, instruction, bits16, bits32, bits64)                           \
  INLINE Half name(Half a) { return {u16(a.bits bits16)}; }                          \
  INLINE BFloat name(BFloat a) { return {u16(a.bits bits16)}; }                      \
  INLINE float name(float a) {                                                       \
    asm(instruction ".b32 %0, %0, " #bits32 ";" : "+f"(a));                          \
    return a;                                                                        \
  }                                                                                  \
  INLINE double name(double a) {                                                     \
    asm(instruction ".b64 %0, %0, " #bits64 ";" : "+d"(a));                          \
    return a;                                                                        \
  }
ON_SIGN(negative, "xor", ^ 0x8000, 0x80000000, 0x8000000000000000)
ON_SIGN(absolute, "and", & 0x7FFF, 0x7FFFFFFF, 0x7FFFFFFFFFFFFFFF)
template <class T> INLINE T copysign(T a, T b) { return with_sign_of(b, a); }
INLINE double copysign(double a, double b) { return ::copysign(a, b); }
INLINE float copysign(float a, float b) {
  asm("copysign.f32 %0, %1, %0;" : "+f"(a) : "f"(b));
  return a;
}

// The same names for integers.
BINARY(add, T(Wrapping<T>(a) + Wrapping<T>(b)))
BINARY(subtract, T(Wrapping<T>(a) - Wrapping<T>(b)))
BINARY(multiply, T(Wrapping<T>(a) * Wrapping<T>(b)))
UNARY(negative, T(-Wrapping<T>(a)))
UNARY(absolute, is_signed<T> && i64(a) < 0 ? negative(a) : a)
UNARY(floor, a)
UNARY(ceil, a)
UNARY(trunc, a)
UNARY(conjugate, a)

// And for complex numbers.
#define COMPLEX template <class T> INLINE Complex<T>
COMPLEX add(Complex<T> a, Complex<T> b) { return {add(a.re, b.re), add(a.im, b.im)}; }
COMPLEX subtract(Complex<T> a, Complex<T> b) { return {subtract(a.re, b.re), subtract(a.im, b.im)}; }
COMPLEX negative(Complex<T> a) { return {negative(a.re), negative(a.im)}; }
COMPLEX conjugate(Complex<T> a) { return {a.re, negative(a.im)}; }
COMPLEX multiply(Complex<T> a, Complex<T> b) {
  return {subtract(multiply(a.re, b.re), multiply(a.im, b.im)),
          add(multiply(a.re, b.im), multiply(a.im, b.re))};
}
// Smith's method, which does not overflow on the way.
COMPLEX divide(Complex<T> a, Complex<T> b) {
  if (!truth(b)) return {divide(a.re, T(0)), divide(a.im, T(0))};
  if (!(less(absolute(b.im), absolute(b.re)) || equal(absolute(b.im), absolute(b.re)))) {
    a = {a.im, negative(a.re)}, b = {b.im, negative(b.re)};
  }
  const T ratio = divide(b.im, b.re), scale = divide(T(1), add(b.re, multiply(b.im, ratio)));
  return {multiply(add(a.re, multiply(a.im, ratio)), scale),
          multiply(subtract(a.im, multiply(a.re, ratio)), scale)};
}
INLINE float hypot(float a, float b);
INLINE float absolute(Complex<float> a) { return hypot(a.re, a.im); }
INLINE double absolute(Complex<double> a) { return ::hypot(a.re, a.im); }

#define TEST(name, value) template <class A, class B> INLINE bool name(A a, B b) { return value; }
TEST(greater, less(b, a))
TEST(greater_equal, less_equal(b, a))
TEST(not_equal, !equal(a, b))
BINARY(logical_and, bool(truth(a) & truth(b)))
BINARY(logical_or, bool(truth(a) | truth(b)))
BINARY(logical_xor, truth(a) != truth(b))
UNARY(logical_not, !truth(a))
UNARY(isnan, !equal(a, a))
UNARY(isinf, !isfinite(a) && !isnan(a))
template <class T> INLINE bool isinf(Complex<T> a) { return isinf(a.re) || isinf(a.im); }
UNARY(signbit, bool(bit_cast<Unsigned<sizeof(T)>>(a) >> (8 * sizeof(T) - 1)))

UNARY(positive, a)
UNARY(_ones_like, cast<T>(u8(1)))
UNARY(fabs, absolute(a))
UNARY(square, multiply(a, a))
UNARY(sign, isnan(a) ? a : less(a, T(0)) ? T(-1) : truth(a) ? T(1) : T(0))
// Unlike NumPy's, that of ml_dtypes keeps the sign of a zero.
INLINE BFloat sign(BFloat a) { return truth(a) ? cast<BFloat>(sign(cast<float>(a))) : a; }
BINARY(maximum, isnan(a) || less_equal(b, a) ? a : b)
BINARY(minimum, isnan(a) || less_equal(a, b) ? a : b)
BINARY(fmax, isnan(b) || less_equal(b, a) ? a : b)
BINARY(fmin, isnan(b) || less_equal(a, b) ? a : b)
template <class T> INLINE T clip(T a, T low, T high) { return minimum(maximum(a, low), high); }
BINARY(heaviside, isnan(a) ? a : !truth(a) ? b : signbit(a) ? T(0) : T(1))

constexpr double PI = 3.141592653589793;
UNARY(deg2rad, multiply(a, T(PI) / T(180)))
UNARY(rad2deg, multiply(a, T(180) / T(PI)))
UNARY(radians, deg2rad(a))
UNARY(degrees, rad2deg(a))

BINARY(bitwise_and, T(a & b))
BINARY(bitwise_or, T(a | b))
BINARY(bitwise_xor, T(a ^ b))
UNARY(invert, T(~a))
BINARY(left_shift, u64(b) < 8 * sizeof(T) ? T(Wrapping<T>(a) << b) : T(0))
BINARY(right_shift, u64(b) < 8 * sizeof(T) ? T(a >> b) : T(less(a, T(0)) ? -1 : 0))
UNARY(bitwise_count, u8(__popcll(less(a, T(0)) ? -u64(a) : u64(a))))

template <class T> INLINE T reciprocal(T a) {
  if constexpr (is_float<T>) return divide(T(1), a);
  // NumPy casts infinity for a zero, which x86 makes the least int32 or int64.
  else if (a == 0) return is_signed<T> && sizeof(T) >= 4 ? T(Wrapping<T>(1) << (8 * sizeof(T) - 1)) : 0;
  else return a == 1 || (is_signed<T> && a == T(-1)) ? a : 0;
}

// Whether its last bit is worth less than a normal float32, which CUDA's functions would flush.
INLINE bool is_tiny(float a) { return (bit_cast<u32>(a) << 1) - 1 < (24u << 24) - 1; }

BINARY(fmod, b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b))
INLINE double fmod(double a, double b) { return ::fmod(a, b); }
INLINE float fmod(float a, float b) {
  return is_tiny(a) || is_tiny(b) ? cast<float>(::fmod(widen(a), widen(b))) : ::fmodf(a, b);
}

template <class T> INLINE T remainder(T a, T b) {
  const T rest = fmod(a, b);
  if constexpr (is_float<T>) {
    if (!truth(b)) return rest;
    if (!truth(rest)) return copysign(T(0), b);
  }
  return truth(rest) && less(rest, T(0)) != less(b, T(0)) ? add(rest, b) : rest;
}

template <class T> INLINE T floor_divide(T a, T b) {
  const T rest = fmod(a, b);
  const bool rounds_down = truth(rest) && less(rest, T(0)) != less(b, T(0));
  if constexpr (is_float<T>) {
    if (!truth(b)) return divide(a, b);
    const T exact = divide(subtract(a, rest), b), near = rounds_down ? subtract(exact, T(1)) : exact;
    if (!truth(near)) return copysign(T(0), divide(a, b));
    const T whole = floor(near);
    return less(T(0.5), subtract(near, whole)) ? add(whole, T(1)) : whole;
  } else {
    return b == 0 ? T(0) : is_signed<T> && b == T(-1) ? negative(a) : T(a / b - rounds_down);
  }
}

template <class T> INLINE Wrapping<T> magnitude(T a) {
  return less(a, T(0)) ? -Wrapping<T>(a) : Wrapping<T>(a);
}

template <class T> INLINE Wrapping<T> common_divisor(T a, T b) {
  Wrapping<T> low = magnitude(a), high = magnitude(b);
  while (low) {
    const Wrapping<T> rest = high % low;
    high = low, low = rest;
  }
  return high;
}
BINARY(gcd, T(common_divisor(a, b)))
BINARY(lcm, T(a || b ? magnitude(a) / common_divisor(a, b) * magnitude(b) : 0))

// One product rounds once, and so does a float64, which holds every float32 result exactly.
template <class T, class E> INLINE T ldexp(T a, E exponent) {
  const int power = clip<i64>(exponent, -4000, 4000);
  if constexpr (same<T, float>) {
    if (power > -127 && power < 128) return multiply(a, bit_cast<float>(power + 127 << 23));
  }
  return cast<T>(::ldexp(cast<double>(a), power));
}
template <class T> INLINE i32 frexp1(T a) {
  if (!(isfinite(a) && truth(a))) return 0;
  if constexpr (same<T, float>) {
    if (!is_tiny(a)) return i32(bit_cast<u32>(a) << 1 >> 24) - 126;
  }
  return ::ilogb(cast<double>(a)) + 1;
}
UNARY(frexp0, ldexp(a, -frexp1(a)))
UNARY(modf1, trunc(a))
UNARY(modf0, copysign(isinf(a) ? T(0) : subtract(a, trunc(a)), a))

// On the bits, for every width of float.
template <class T> INLINE T nextafter(T a, T b) {
  using Bits = Unsigned<sizeof(T)>;
  const auto from = widened(a), to = widened(b);
  if (isnan(from) || isnan(to)) return isnan(from) ? a : b;
  if (equal(from, to)) return same<T, Half> ? a : b;
  if (!truth(a)) return bit_cast<T>(Bits(Bits(signbit(b)) << (8 * sizeof(T) - 1) | 1));
  return bit_cast<T>(Bits(bit_cast<Bits>(a) + (less(from, to) != signbit(a) ? 1 : -1)));
}

// Away from zero, but for float16, where NumPy always goes up.
template <class T> INLINE T spacing(T a) {
  const auto from = widened(a);
  if (!isfinite(from)) return cast<T>(subtract(from, from));
  const bool down = signbit(a) && (same<T, BFloat> || (truth(a) && !same<T, Half>));
  const T far = cast<T>(bit_cast<float>(down ? 0xFF800000u : 0x7F800000u));
  return cast<T>(subtract(widened(nextafter(a, far)), from));
}

}  // namespace ufunc
