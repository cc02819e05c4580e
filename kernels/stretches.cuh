// The memory around N items that are STEP apart, as aligned loads bring it. Loading is apart from
// picking the items out, so that a thread can issue all its loads before it waits for any.
template <class T, int N, int STEP, bool ALIGNED> struct Stretch {
  static constexpr int GAP = STEP < 0 ? -STEP : STEP;
  using Span = Pack<T, N * GAP>;
  static constexpr int ACCESS = N * sizeof(T) < 16 ? N * sizeof(T) : 16;
  static constexpr int MARGIN = ALIGNED ? 0 : ACCESS;  // bytes that it may read on either side
  using Memory = Pack<T, N * GAP + MARGIN / sizeof(T)>;

  Memory memory;
  u32 skew;  // modulo ACCESS, the bytes before the lowest item

  static INLINE Stretch load(const char* lowest) {
    const u64 address = ALIGNED ? 0 : u64(lowest);
    return {Memory::template load<ACCESS>(lowest - address % ACCESS), u32(address)};
  }

  static INLINE Stretch holding(Pack<T, N> items) {
    const auto item = [&](int k) {
      return k % GAP || k / GAP >= N ? T() : items.get(turned(k / GAP));
    };
    return {Memory::of(item), 0};
  }

  static INLINE int turned(int i) { return STEP < 0 ? N - 1 - i : i; }

  // Drops the whole words of the skew, a power of two at a time. As a loop over JUMP this would
  // not be unrolled in time, and the words would go to local memory.
  template <int JUMP = MARGIN / 8> INLINE Memory words_from_lowest(Memory from) const {
    if constexpr (JUMP && 4 * JUMP >= sizeof(T)) {
      UNROLL for (int w = 0; w < Span::WORDS + JUMP; w++) {
        const u32 near = from.word[w], far = from.word[w + JUMP];
        from.word[w] = skew & 4 * JUMP ? far : near;
      }
      return words_from_lowest<JUMP / 2>(from);
    } else {
      return from;
    }
  }

  INLINE Span span() const {
    const Memory moved = words_from_lowest(memory);
    Span span;
    UNROLL for (int w = 0; w < Span::WORDS; w++) {
      if constexpr (ALIGNED || sizeof(T) >= 4) span.word[w] = moved.word[w];
      else span.word[w] = __funnelshift_r(moved.word[w], moved.word[w + 1], 8 * skew);
    }
    return span;
  }
};

template <class T, int N> INLINE Pack<T, N> items_of(Pack<T, N> pack) { return pack; }

template <class T, int N, int STEP, bool ALIGNED>
INLINE Pack<T, N> items_of(Stretch<T, N, STEP, ALIGNED> stretch) {
  const auto span = stretch.span();
  if constexpr (STEP == 1) return span;
  auto items = Pack<T, N>::of([&](int i) { return span.get(stretch.turned(i) * stretch.GAP); });
  // `ptxas` splits a load of which every other word is unused. It cannot see that this is zero.
  if constexpr (ALIGNED && STEP * sizeof(T) == 8) {
    UNROLL for (int w = 1; w < span.WORDS; w += 2)
      items.word[0] = select_bits(blockIdx.z, span.word[w], items.word[0]);
  }
  return items;
}

template <class Loaded> constexpr bool is_skewed = false;
template <class T, int N, int STEP> constexpr bool is_skewed<Stretch<T, N, STEP, false>> = true;

template <class Loaded> INLINE u32 last_word(const Loaded& loaded) {
  if constexpr (!is_skewed<Loaded>) return ~0u;
  else return loaded.memory.word[Loaded::Span::WORDS];
}

template <class Loaded> INLINE void add_to_skew(Loaded& loaded, u32 bytes) {
  if constexpr (is_skewed<Loaded>) loaded.skew |= bytes;
}

// To save registers, `ptxas` would put off each of many loads until those before it are used up.
// So every skew is made to depend on all of them, through what it cannot see is zero.
template <int COUNT, class... Loaded> INLINE void arrive_together(Loaded (&... loaded)[COUNT]) {
  if constexpr ((is_skewed<Loaded> + ...) > 1) {
    u32 zero = blockIdx.z;
    UNROLL for (int p = 0; p < COUNT; p++) ((zero &= last_word(loaded[p])), ...);
    UNROLL for (int p = 0; p < COUNT; p++) (add_to_skew(loaded[p], zero), ...);
  }
}
