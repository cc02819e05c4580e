// A mask is a byte for each item, true if its top bit is set.
enum Flag : u8 { NO = 0, YES = 0x80 };
template <int N> using Mask = Pack<Flag, N>;
constexpr u32 TOP_BITS = 0x80808080;

template <int N> INLINE Mask<N> mask_of_bytes(Pack<Bool, N> bytes) {
  Mask<N> mask;
  UNROLL for (int w = 0; w < mask.WORDS; w++) {
    mask.word[w] = (((bytes.word[w] & ~TOP_BITS) + ~TOP_BITS) | bytes.word[w]) & TOP_BITS;
  }
  return mask;
}

template <int N> INLINE Mask<N> mask_of_bits(u32 bits) {
  Mask<N> mask;
  UNROLL for (int w = 0; w < mask.WORDS; w++) {
    mask.word[w] = (bits >> 4 * w & (N < 4 ? (1 << N) - 1 : 15)) * 0x10204080 & TOP_BITS;
  }
  return mask;
}

// Computed bools are 0 or 1.
template <int N> INLINE Mask<N> mask_of_computed(Pack<Bool, N> bools) {
  Mask<N> mask;
  UNROLL for (int w = 0; w < mask.WORDS; w++)
    mask.word[w] = bools.word[w] << 7;
  return mask;
}

template <class T, int N> INLINE Mask<N> mask_of(Pack<T, N> items) {
  if constexpr (same<T, Flag>) return items;
  else if constexpr (sizeof(T) == 1) return mask_of_bytes(bit_cast<Pack<Bool, N>>(items));
  else return Mask<N>::of([&](int i) { return truth(items.get(i)) ? YES : NO; });
}

template <int N> INLINE Mask<N> either(Mask<N> a, Mask<N> b) {
  UNROLL for (int w = 0; w < a.WORDS; w++)
    a.word[w] |= b.word[w];
  return a;
}

template <int N> INLINE Mask<N> without(Mask<N> a, Mask<N> b) {
  UNROLL for (int w = 0; w < a.WORDS; w++)
    a.word[w] &= ~b.word[w];
  return a;
}

template <int N> INLINE u32 count_of(Mask<N> mask) {
  u32 spread = 0;
  UNROLL for (int w = 0; w < mask.WORDS; w++)
    spread |= mask.word[w] >> w;
  return __popc(spread);
}

template <int N> INLINE u32 bits_of(Mask<N> mask) {
  u32 bits = 0;
  // The product gathers a word's four top bits into its highest four.
  UNROLL for (int w = 0; w < mask.WORDS; w++)
    bits |= mask.word[w] * 0x00204081 >> 28 << 4 * w;
  return bits;
}

template <int N> INLINE bool any_of(Mask<N> mask) {
  u32 seen = 0;
  UNROLL for (int w = 0; w < mask.WORDS; w++)
    seen |= mask.word[w];
  return seen;
}

template <int N> INLINE bool all_of(Mask<N> mask) {
  u32 seen = mask.word[0];
  UNROLL for (int w = 1; w < mask.WORDS; w++)
    seen &= mask.word[w];
  return seen == TOP_BITS >> (N < 4 ? 32 - 8 * N : 0);
}

template <class T, int N> INLINE Pack<T, N> blend(Mask<N> mask, Pack<T, N> x, Pack<T, N> y) {
  if constexpr (N == 1) return any_of(mask) ? x : y;
  Pack<T, N> result;
  UNROLL for (int w = 0; w < result.WORDS; w++) {
    const int item = 4 * w / sizeof(T);
    const u32 selectors = 0x8888 + item % 4 * 0x1111 +
                          (sizeof(T) == 1   ? 0x3210
                           : sizeof(T) == 2 ? 0x1100
                                            : 0);
    const u32 wide = permute(mask.word[item / 4], 0, selectors);
    result.word[w] = select_bits(wide, x.word[w], y.word[w]);
  }
  return result;
}

// The same by bools that were just computed, which can then stay in predicate registers.
template <class T, int N> INLINE Pack<T, N> pick(Pack<Bool, N> test, Pack<T, N> x, Pack<T, N> y) {
  return Pack<T, N>::of([&](int i) { return test.get(i).bits ? x.get(i) : y.get(i); });
}
