// Readers. Each has `read<N>(geometry, data, place)`, which yields N items from that place on.
// `_cuda/source.py` chooses one for each operand.

constexpr int ANY_STEP = 99;

// Whether N items from here lie in one row.
template <int N> INLINE bool in_row(const Geometry& g, const Place& at) {
  return N == 1 || !(RAGGED && DENSE_OUT) || at.index[LAST] + N <= Index(g.columns);
}

template <class T> INLINE T load_item(const char* from) {
  return Pack<T, 1>::template load<BYTEWISE ? 1 : sizeof(T)>(from).get(0);
}

template <class T> struct Scalar {
  using Item = T;
  using Data = T;

  template <int N> static INLINE Pack<T, N> read(const Geometry&, Data value, const Place&) {
    return Pack<T, N>::filled(value);
  }
};

// STEP is the stride along a row in items, if it is one that vector loads can serve. ALIGNED
// promises that they are all aligned. The last MOVING of the TERMS change along a row.
template <int SLOT, class T, bool LINEAR, int STEP, bool ALIGNED, int TERMS, int MOVING>
struct Strided {
  using Item = T;
  using Data = char*;
  static constexpr int SIZE = sizeof(T);

  // A constant stride lets a thread's packs share one address register.
  static INLINE i64 offset(const Geometry& g, const Place& at) {
    if constexpr (LINEAR && STEP != ANY_STEP)
      return g.maps[SLOT].start + i64(at.flat) * (STEP * SIZE);
    else return g.maps[SLOT].template offset<LINEAR, TERMS>(at);
  }

  static INLINE T item(const Geometry& g, Data data, const Place& at, Index ahead = 0) {
    return load_item<T>(data + g.maps[SLOT].template offset<LINEAR, TERMS>(at, ahead));
  }

  template <int N> static INLINE Pack<T, N> read(const Geometry& g, Data data, const Place& at) {
    using Result = Pack<T, N>;
    if (!LINEAR && !in_row<N>(g, at)) {
      return Result::of([&](int i) { return item(g, data, g.locate(at.flat + i)); });
    }
    const Map& map = g.maps[SLOT];
    // Under one cell of a projection the whole pack moves as a plain array's would.
    bool steady = N > 1;
    UNROLL for (int k = TERMS - MOVING; k < TERMS; k++) {
      steady &= map.quotient(k, at, 0) == map.quotient(k, at, N - 1);
    }
    if constexpr (STEP == 0) {
      if (steady) return Result::filled(item(g, data, at));
    } else if constexpr (STEP != ANY_STEP && N > 1 && (ALIGNED || Result::BYTES >= 4)) {
      using Span = Pack<T, N*(STEP < 0 ? -STEP : STEP)>;
      constexpr int ACCESS = Result::BYTES < 16 ? Result::BYTES : 16, MARGIN = ALIGNED ? 0 : ACCESS;
      const i64 first = offset(g, at) - (STEP < 0 ? (N - 1) * SIZE : 0);
      const bool inside = first >= map.low + MARGIN && first <= map.high - (Span::BYTES + MARGIN);
      if (steady && ((ALIGNED && STEP <= 1) || (LINEAR && MARGINS) || inside)) {
        Span span;
        if constexpr (ALIGNED) span = Span::template load<ACCESS>(data + first);
        else span = Span::template load_shifted<ACCESS>(data + first);
        if constexpr (STEP == 1) return span;
        auto items = Result::of([&](int i) { return span.get(STEP < 0 ? N - 1 - i : i * STEP); });
        // `ptxas` splits a load of which every other word is unused. It cannot see this is zero.
        if constexpr (STEP * SIZE == 8) {
          UNROLL for (int w = 1; w < Span::WORDS; w += 2)
            items.word[0] = select_bits(g.count >> 63, span.word[w], items.word[0]);
        }
        return items;
      }
    }
    return Result::of([&](int i) { return item(g, data, at, i); });
  }

  template <int N>
  static INLINE void write(const Geometry& g, Data data, const Place& at, Pack<T, N> pack) {
    char* to = data + offset(g, at);
    if (N > 1 && STEP == 1 && (ALIGNED || u64(to) % pack.BYTES == 0))
      return pack.template store<pack.BYTES>(to);
    UNROLL for (int i = 0; i < N; i++) {
      Pack<T, 1>::filled(pack.get(i))
          .template store<BYTEWISE ? 1 : SIZE>(to + i * Offset(g.maps[SLOT].strides[LAST]));
    }
  }
};

// A condition with one item for each row, such as a mask over RGB pixels, under packs that straddle
// up to ROWS rows. DENSE items are bytes that follow one another.
template <int SLOT, class T, int ROWS, bool DENSE> struct Widened {
  using Item = Bool;
  using Data = char*;
  using Plain = Strided<SLOT, T, false, 0, false, 0, 0>;

  template <int N> static INLINE Mask<N> mask(const Geometry& g, Data data, const Place& at) {
    if constexpr (N == 1) return mask_of(Plain::template read<1>(g, data, at));
    // Digit k is the row of item k, counted from the pack's first: a selector for `prmt`.
    const Index left = Index(g.columns) - at.index[LAST];
    const u64 row_of = left < N ? g.stairs << 4 * left : 0;
    const u32 last = row_of >> 4 * (N - 1) & 15;
    const Map& map = g.maps[SLOT];
    const Offset first = map.offset<false, 0>(at), stride = map.strides[LAST - 1];
    const bool inside = first >= Offset(map.low) + ROWS && first <= Offset(map.high) - 2 * ROWS;
    const bool wraps = NDIM > 2 && at.index[LAST - 1] + last >= Index(g.rows);
    if (wraps || (DENSE && !(NDIM == 2 && MARGINS) && !inside)) {
      u32 bits = 0;
      _Pragma("unroll 1") for (int i = 0; i < N; i++) {
        bits |= truth(Plain::item(g, data, g.locate(at.flat + i))) << i;
      }
      return mask_of_bits<N>(bits);
    }
    using Rows = Pack<T, ROWS>;
    Mask<ROWS> rows;
    if constexpr (DENSE) rows = mask_of(Rows::template load_shifted<ROWS>(data + first));
    else
      rows = mask_of(Rows::of(
          [&](u32 row) { return load_item<T>(data + (first + Offset(min(row, last)) * stride)); }));
    Mask<N> mask;
    UNROLL for (int w = 0; w < mask.WORDS; w++)
      mask.word[w] = permute(rows.word[0], rows.word[rows.WORDS - 1], row_of >> 16 * w);
    if constexpr (N == 2) mask.word[0] &= 0xFFFF;
    return mask;
  }
};

// Addresses count bits. DENSE bits follow one another along a row.
template <int SLOT, bool BIG, bool LINEAR, bool DENSE, int TERMS> struct Packed {
  using Item = Bool;
  using Data = char*;

  static INLINE u32 byte(Data data, Offset bit) {
    const u32 value = ((const u8*)data)[bit >> 3];
    return BIG ? __brev(value) >> 24 : value;
  }

  template <int N> static INLINE u32 bits(const Geometry& g, Data data, const Place& at) {
    const Map& map = g.maps[SLOT];
    const bool together = LINEAR || in_row<N>(g, at);
    u32 found = 0;
    if (DENSE && together) {
      const Offset first = map.offset<LINEAR, TERMS>(at);
      UNROLL for (int b = 0; b < N + 7; b += 8) {
        if (b < (first & 7) + N) found |= byte(data, first + b) << b;
      }
      return found >> (first & 7);
    }
    UNROLL for (int i = 0; i < N; i++) {
      const Offset bit = together ? map.offset<LINEAR, TERMS>(at, i)
                                  : map.offset<false, TERMS>(g.locate(at.flat + i));
      found |= (byte(data, bit) >> (bit & 7) & 1) << i;
    }
    return found;
  }

  template <int N> static INLINE Mask<N> mask(const Geometry& g, Data data, const Place& at) {
    return mask_of_bits<N>(bits<N>(g, data, at));
  }

  template <int N> static INLINE Pack<Bool, N> read(const Geometry& g, Data data, const Place& at) {
    const u32 found = bits<N>(g, data, at);
    return Pack<Bool, N>::of([&](int i) { return Bool{u8(found >> i & 1)}; });
  }
};

// A reader may have `mask`, as a short cut for a condition.
template <class R, class = void> constexpr bool yields_mask = false;
template <class R> constexpr bool yields_mask<R, decltype(void(&R::template mask<1>))> = true;

template <class R, int N>
INLINE Mask<N> read_mask(const Geometry& g, typename R::Data data, const Place& at) {
  if constexpr (yields_mask<R>) return R::template mask<N>(g, data, at);
  else return mask_of(R::template read<N>(g, data, at));
}
