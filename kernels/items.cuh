// Item types, and casts and tests with NumPy's answers.
//
// CuPy compiles with -ftz=true, which would flush float32 subnormals to zero. So whatever
// touches a float32 is done on its bits or in PTX, where the flag does not reach.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

struct Bool {
  u8 bits;
};  // true if not zero
struct Half {
  u16 bits;
};
struct BFloat {
  u16 bits;
};
template <class T> struct alignas(2 * sizeof(T)) Complex {
  T re, im;
};

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_complex = same<T, Complex<float>> || same<T, Complex<double>>;
template <class T> constexpr bool is_short_float = same<T, Half> || same<T, BFloat>;
template <class T> constexpr bool is_float = same<T, float> || same<T, double>;

template <bool FIRST, class A, class B> struct Either {
  using type = A;
};
template <class A, class B> struct Either<false, A, B> {
  using type = B;
};

template <int BYTES>
using Unsigned =
    typename Either<BYTES == 2, u16, typename Either<BYTES == 4, u32, u64>::type>::type;

template <class To, class From> INLINE To bit_cast(const From& from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// PTX leaves open which NaN a conversion gives, and a GPU does drop the sign of a float16's.
template <class To, class From> INLINE To with_sign_of(From from, To to) {
  using Bits = Unsigned<sizeof(To)>;
  constexpr Bits SIGN = Bits(1) << (8 * sizeof(To) - 1);
  const u64 highest = u64(bit_cast<Unsigned<sizeof(From)>>(from)) << (64 - 8 * sizeof(From));
  const Bits sign = highest >> (64 - 8 * sizeof(To)) & SIGN;
  return bit_cast<To>(Bits((bit_cast<Bits>(to) & ~SIGN) | sign));
}

INLINE float widen(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

INLINE Half narrow(float value) {
  Half near;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(near.bits) : "f"(value));
  return near;
}

INLINE double widen(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}

INLINE float narrow(double value) {
  float near;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(near) : "d"(value));
  return near;
}

// To float32, making inexact results odd, so that rounding again is rounding once.
template <class T> INLINE float odd_float(T value) {
  float near;
  if constexpr (sizeof(T) == 4) near = T(-1) < 0 ? __int2float_rz(value) : __uint2float_rz(value);
  else near = T(-1) < 0 ? __ll2float_rz(value) : __ull2float_rz(value);
  return bit_cast<float>(bit_cast<u32>(near) | (T(near) != value));
}

INLINE float odd_float(double exact) {
  const float near = with_sign_of(exact, narrow(exact));
  const u32 bits = bit_cast<u32>(near) - (fabs(widen(near)) > fabs(exact));
  return bit_cast<float>(bits | (widen(near) != exact));
}

template <class T> INLINE bool truth(T value) {
  if constexpr (same<T, Bool>) return value.bits;
  else if constexpr (is_short_float<T>) return value.bits & 0x7FFF;
  else if constexpr (same<T, float>) return bit_cast<u32>(value) << 1;
  else if constexpr (is_complex<T>) return truth(value.re) || truth(value.im);
  else return value != 0;
}

template <class To, class From> INLINE To cast(From value) {
  if constexpr (same<To, From>) {
    return value;
  } else if constexpr (same<To, Bool>) {
    return {truth(value)};
  } else if constexpr (same<From, Bool>) {
    return cast<To>(u8(truth(value)));
  } else if constexpr (same<From, BFloat>) {
    return cast<To>(bit_cast<float>(u32(value.bits) << 16));
  } else if constexpr (same<From, Half>) {
    return cast<To>(with_sign_of(value, widen(value)));
  } else if constexpr (is_complex<To>) {
    using Part = decltype(To::re);
    if constexpr (is_complex<From>) return {cast<Part>(value.re), cast<Part>(value.im)};
    else return {cast<Part>(value), 0};
  } else if constexpr (is_short_float<To> && !same<From, float>) {
    // An integer that a float32 cannot hold overflows a float16 anyway.
    if constexpr (sizeof(From) <= 2) return cast<To>(float(value));
    else if constexpr (same<To, Half> && !is_float<From>) return narrow(float(value));
    else return cast<To>(odd_float(value));
  } else if constexpr (same<To, Half>) {
    return with_sign_of(value, narrow(value));
  } else if constexpr (same<To, BFloat>) {
    const u32 bits = bit_cast<u32>(value);
    const bool nan = bits << 1 > 0xFF000000u;
    return {u16(nan ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (is_float<From> && !is_float<To>) {
    // As x86 compilers convert, which NumPy leaves it to: -1.0 and 300.0 wrap to uint8.
    if constexpr (same<To, u64>) return value < 0 ? u64(i64(value)) : u64(value);
    else if constexpr (sizeof(To) == 8 || same<To, u32>) return To(i64(value));
    else return To(i32(value));
  } else if constexpr (same<From, float>) {
    return with_sign_of(value, widen(value));
  } else if constexpr (same<From, double>) {
    return with_sign_of(value, narrow(value));
  } else {
    return To(value);
  }
}
