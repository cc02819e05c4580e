// A pack is N neighbouring items held in registers, and moved by the widest access that fits.
//
// Packs are 32-bit words whatever the item, because vectors of single bytes have been
// miscompiled for sm_90.

template <int BYTES> struct alignas(BYTES) Words {
  u32 word[BYTES / 4];
};

template <class T, int N> struct Pack {
  static constexpr int BYTES = N * sizeof(T);
  static constexpr int WORDS = (BYTES + 3) / 4;
  u32 word[WORDS];

  INLINE T get(int i) const {
    if constexpr (sizeof(T) < 4) {
      return bit_cast<T>(word[i * sizeof(T) / 4] >> (i * sizeof(T) % 4 * 8));
    } else {
      Words<sizeof(T)> words;
      UNROLL for (int w = 0; w < sizeof(T) / 4; w++)
        words.word[w] = word[i * sizeof(T) / 4 + w];
      return bit_cast<T>(words);
    }
  }

  // Build a pack from `item(0)` ... `item(N - 1)`.
  template <class F> static INLINE Pack of(F item) {
    Pack pack = {};
    UNROLL for (int i = 0; i < N; i++) {
      if constexpr (sizeof(T) < 4) {
        using Bits = typename Either<sizeof(T) == 1, u8, u16>::type;
        pack.word[i * sizeof(T) / 4] |= u32(bit_cast<Bits>(T(item(i)))) << (i * sizeof(T) % 4 * 8);
      } else {
        const auto words = bit_cast<Words<sizeof(T)>>(T(item(i)));
        UNROLL for (int w = 0; w < sizeof(T) / 4; w++)
          pack.word[i * sizeof(T) / 4 + w] = words.word[w];
      }
    }
    return pack;
  }

  static INLINE Pack filled(T value) {
    return of([&](int) { return value; });
  }

  // `from` must be a multiple of ACCESS.
  template <int ACCESS> static INLINE Pack load(const char* from) {
    Pack pack;
    if constexpr (ACCESS < 4) {
      using Unit = typename Either<ACCESS == 1, u8, u16>::type;
      const auto units =
          Pack<Unit, BYTES / ACCESS>::of([&](int i) { return ((const Unit*)from)[i]; });
      pack = bit_cast<Pack>(units);
    } else {
      UNROLL for (int i = 0; i < BYTES / ACCESS; i++) {
        const Words<ACCESS> words = ((const Words<ACCESS>*)from)[i];
        UNROLL for (int w = 0; w < ACCESS / 4; w++)
          pack.word[i * ACCESS / 4 + w] = words.word[w];
      }
    }
    return pack;
  }

  // From any item's address, by aligned accesses: this reads up to ACCESS bytes on either side.
  template <int ACCESS> static INLINE Pack load_shifted(const char* from) {
    const u32 skew = u64(from) % ACCESS;
    return load_skewed<ACCESS>(from - skew, skew);
  }

  // From `skew` bytes into the access at `from`.
  template <int ACCESS> static INLINE Pack load_skewed(const char* from, u32 skew) {
    auto wide = Pack<u32, WORDS + ACCESS / 4>::template load<ACCESS>(from);
    UNROLL for (int jump = ACCESS / 8; jump && 4 * jump >= sizeof(T); jump /= 2) {
      UNROLL for (int w = 0; w < WORDS + jump; w++) {
        wide.word[w] = skew & 4 * jump ? wide.word[w + jump] : wide.word[w];
      }
    }
    Pack pack;
    UNROLL for (int w = 0; w < WORDS; w++) {
      pack.word[w] =
          sizeof(T) < 4 ? __funnelshift_r(wide.word[w], wide.word[w + 1], 8 * skew) : wide.word[w];
    }
    return pack;
  }

  template <int ACCESS> INLINE void store(char* to) const {
    if constexpr (ACCESS < 4) {
      using Unit = typename Either<ACCESS == 1, u8, u16>::type;
      const auto units = bit_cast<Pack<Unit, BYTES / ACCESS>>(*this);
      UNROLL for (int i = 0; i < BYTES / ACCESS; i++)
        ((Unit*)to)[i] = units.get(i);
    } else {
      UNROLL for (int i = 0; i < BYTES / ACCESS; i++) {
        Words<ACCESS> words;
        UNROLL for (int w = 0; w < ACCESS / 4; w++)
          words.word[w] = word[i * ACCESS / 4 + w];
        ((Words<ACCESS>*)to)[i] = words;
      }
    }
  }
};

// Each of the four low digits of `selectors`, in base 16, picks one of eight bytes. Digit 8 + k
// fills a byte with the top bit of byte k.
INLINE u32 permute(u32 low, u32 high, u32 selectors) {
  u32 bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}

INLINE u32 select_bits(u32 which, u32 x, u32 y) {
  u32 bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(bits) : "r"(which), "r"(x), "r"(y));
  return bits;
}

// A mask is a byte for each item, true if its top bit is set.
template <int N> using Mask = Pack<u8, N>;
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

template <class T, int N> INLINE Mask<N> mask_of(Pack<T, N> items) {
  if constexpr (sizeof(T) == 1) return mask_of_bytes(bit_cast<Pack<Bool, N>>(items));
  else return Mask<N>::of([&](int i) { return u8(truth(items.get(i)) ? 0x80 : 0); });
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
