// A pack is N neighbouring items held in registers, and moved by the widest access that fits.
//
// Packs are 32-bit words whatever the item, because vectors of single bytes have been
// miscompiled for sm_90.

constexpr u32 WHOLE_WARP = ~0u;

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

// Not for a word that a branch may test for zero: `ptxas` 13.0 crashes on two equal ones then.
INLINE u32 select_bits(u32 which, u32 x, u32 y) {
  u32 bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(bits) : "r"(which), "r"(x), "r"(y));
  return bits;
}

template <class T, int N> INLINE bool same_bits(Pack<T, N> a, Pack<T, N> b) {
  u32 seen = 0;
  UNROLL for (int w = 0; w < a.WORDS; w++)
    seen |= a.word[w] ^ b.word[w];
  return !seen;
}
