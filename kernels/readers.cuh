// Readers. Each has `read<N>(geometry, data, place)`, which loads N items from that place on, for
// `items_of` to yield. `_cuda/source.py` chooses one for each operand.
//
// A kernel that PEELS asks for no pack that straddles rows or is near the end of an array. Its
// readers then have no branches, which would make each load wait for the one before.

constexpr int ANY_STEP = 99;

// Whether N items from here lie in one row.
template <int N> INLINE bool in_row(const Geometry& g, const Place& at) {
  return N == 1 || PEELS || !(RAGGED && DENSE_OUT) || at.index[LAST] + N <= Index(g.columns);
}

template <class T> INLINE T load_item(const char* from) {
  return Pack<T, 1>::template load<BYTEWISE ? 1 : sizeof(T)>(from).get(0);
}

// An index wraps around, as in CuPy, so none leads outside the table.
template <class T> INLINE T look_up(const char* table, i64 length, i64 stride, i64 index) {
  if (index < 0) index += length;
  if (u64(index) >= u64(length)) index = (index % length + length) % length;
  return load_item<T>(table + index * stride);
}

template <class T> struct Scalar {
  using Data = T;

  template <int N> static INLINE Pack<T, N> read(const Geometry&, Data value, const Place&) {
    return Pack<T, N>::filled(value);
  }
};

// STEP is the stride along a row in items, if it is one that vector loads can serve. ALIGNED
// promises that they are all aligned. F is its `Floors`.
template <int SLOT, class T, bool LINEAR, int STEP, bool ALIGNED, class F>
struct Strided {
  using Data = char*;
  static constexpr int SIZE = sizeof(T);
  template <int N> using Vectors = Stretch<T, N, STEP, ALIGNED>;

  // Vectors serve if it takes fewer of them than there are items.
  template <int N>
  static constexpr bool BY_VECTORS =
      STEP && (STEP < 0 ? -STEP : STEP) + !ALIGNED < N && (ALIGNED || N * SIZE >= 4);

  // A constant stride lets a thread's packs share one address register.
  static INLINE i64 offset(const Geometry& g, const Place& at) {
    if constexpr (LINEAR && STEP != ANY_STEP)
      return g.maps[SLOT].start + i64(at.flat) * (STEP * SIZE);
    else return g.offset<SLOT, LINEAR, F>(at);
  }

  template <int N> static INLINE i64 lowest(const Geometry& g, const Place& at) {
    return offset(g, at) - (STEP < 0 ? (N - 1) * SIZE : 0);
  }

  static INLINE T item(const Geometry& g, Data data, const Place& at, int ahead = 0) {
    if constexpr (STEP != ANY_STEP && F::MOVING == F::END)
      return load_item<T>(data + offset(g, at) + ahead * STEP * SIZE);
    else return load_item<T>(data + g.offset<SLOT, LINEAR, F>(at, ahead));
  }

  // Whether the vectors for these items stay within the operand's memory.
  template <int N> static INLINE bool reaches(const Geometry& g, const Place& at) {
    // Where addresses wrap around, any pack may be near an end.
    if ((PEELS && F::FIRST == F::END) || (ALIGNED && STEP <= 1) || (LINEAR && MARGINS)) return true;
    const Offset first = lowest<N>(g, at);
    return first >= Offset(g.maps[SLOT].low) + Vectors<N>::MARGIN &&
           first <= Offset(g.maps[SLOT].high) - Vectors<N>::Memory::BYTES;
  }

  // Under one cell of a projection the whole pack moves as a plain array's would.
  template <int N> static INLINE bool is_steady(const Geometry& g, const Place& at) {
    bool steady = LINEAR || in_row<N>(g, at);
    UNROLL for (int k = F::MOVING; k < F::END; k++)
      steady &= g.quotient(k, at, 0) == g.quotient(k, at, N - 1);
    return steady;
  }

  template <int N> static INLINE Pack<T, N> gather(const Geometry& g, Data data, const Place& at) {
    if (LINEAR || in_row<N>(g, at))
      return Pack<T, N>::of([&](int i) { return item(g, data, at, i); });
    return Pack<T, N>::of([&](int i) { return item(g, data, g.locate(at.flat + i)); });
  }

  template <int N> static INLINE auto read(const Geometry& g, Data data, const Place& at) {
    if constexpr (BY_VECTORS<N>) {
      if (is_steady<N>(g, at) && reaches<N>(g, at))
        return Vectors<N>::load(data + lowest<N>(g, at));
      return Vectors<N>::holding(gather<N>(g, data, at));
    } else {
      if (STEP == 0 && is_steady<N>(g, at)) return Pack<T, N>::filled(item(g, data, at));
      return gather<N>(g, data, at);
    }
  }

  // Stores the items of a pack for which `is_chosen(i)`, which `all` are or not.
  template <int N, class C>
  static INLINE void write(const Geometry& g, Data data, const Place& at, Pack<T, N> pack, bool all,
                           C is_chosen) {
    const bool together = LINEAR || in_row<N>(g, at);
    char* to = data + offset(g, at);
    if (all && N > 1 && STEP == 1 && together && (ALIGNED || u64(to) % pack.BYTES == 0))
      return pack.template store<pack.BYTES>(to);
    const Offset step = STEP == 1 ? SIZE : Offset(g.maps[SLOT].strides[LAST]);
    UNROLL for (int i = 0; i < N; i++) {
      char* cell = together ? to + i * step : data + offset(g, g.locate(at.flat + i));
      if (is_chosen(i)) Pack<T, 1>::filled(pack.get(i)).template store<BYTEWISE ? 1 : SIZE>(cell);
    }
  }

  template <int N>
  static INLINE void write(const Geometry& g, Data data, const Place& at, Pack<T, N> pack) {
    write<N>(g, data, at, pack, true, [](int) { return true; });
  }

  // Other streams may be writing the items that the mask leaves out.
  template <int N>
  static INLINE void write_where(const Geometry& g, Data data, const Place& at, Pack<T, N> pack,
                                 Mask<N> mask) {
    if (any_of(mask))
      write<N>(g, data, at, pack, all_of(mask), [&](int i) { return mask.get(i) != NO; });
  }
};

// A condition with one item for each row, such as a mask over RGB pixels, under packs that straddle
// up to ROWS rows. DENSE items are bytes that follow one another.
template <int SLOT, class T, int ROWS, bool DENSE> struct Widened {
  using Data = char*;
  using Plain = Strided<SLOT, T, false, 0, false, NoFloors>;

  template <int N> static INLINE Mask<N> mask(const Geometry& g, Data data, const Place& at) {
    if constexpr (N == 1) return mask_of(Plain::template read<1>(g, data, at));
    // Digit k is the row of item k, counted from the pack's first: a selector for `prmt`.
    const Index left = Index(g.columns) - at.index[LAST];
    const u64 row_of = left < N ? g.stairs << 4 * left : 0;
    const u32 last = row_of >> 4 * (N - 1) & 15;
    const Map& map = g.maps[SLOT];
    const Offset first = g.offset<SLOT, false, NoFloors>(at), stride = map.strides[LAST - 1];
    const bool inside = first >= Offset(map.low) + ROWS && first <= Offset(map.high) - 2 * ROWS;
    const bool wraps = NDIM > 2 && at.index[LAST - 1] + last >= Index(g.rows);
    if (wraps || (DENSE && !(NDIM == 2 && MARGINS) && !inside)) {
      u32 bits = 0;
      ROLLED for (int i = 0; i < N; i++) {
        bits |= truth(Plain::item(g, data, g.locate(at.flat + i))) << i;
      }
      return mask_of_bits<N>(bits);
    }
    using Rows = Pack<T, ROWS>;
    Mask<ROWS> rows;
    if constexpr (DENSE) rows = mask_of(items_of(Stretch<T, ROWS, 1, false>::load(data + first)));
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
template <int SLOT, bool BIG, bool LINEAR, bool DENSE, class F> struct Packed {
  using Data = char*;

  static INLINE u32 byte(Data data, Offset bit) {
    const u32 value = ((const u8*)data)[bit >> 3];
    return BIG ? __brev(value) >> 24 : value;
  }

  template <int N> static INLINE u32 bits(const Geometry& g, Data data, const Place& at) {
    const bool together = LINEAR || in_row<N>(g, at);
    u32 found = 0;
    if (DENSE && together) {
      const Offset first = g.offset<SLOT, LINEAR, F>(at);
      UNROLL for (int b = 0; b < N + 7; b += 8) {
        if (b < (first & 7) + N) found |= byte(data, first + b) << b;
      }
      return found >> (first & 7);
    }
    UNROLL for (int i = 0; i < N; i++) {
      const Offset bit = together ? g.offset<SLOT, LINEAR, F>(at, i)
                                  : g.offset<SLOT, false, F>(g.locate(at.flat + i));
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
INLINE auto read_condition(const Geometry& g, typename R::Data data, const Place& at) {
  if constexpr (yields_mask<R>) return R::template mask<N>(g, data, at);
  else return R::template read<N>(g, data, at);
}
