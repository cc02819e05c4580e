// The select, written once over whichever readers the plan chose.

using Left = LEFT_READER;
using Right = RIGHT_READER;
using XReader = X_READER;
using YReader = Y_READER;
using Writer = OUT_WRITER;
using Result = Writer::Item;

struct Operands {
  Left::Data left;
  Right::Data right;
  XReader::Data x;
  YReader::Data y;
  char* out;
};

#define PARAMETERS \
  const Geometry g, Left::Data left, Right::Data right, XReader::Data x, YReader::Data y, char *out

template <int N, class L = Left, class R = Right>
INLINE Mask<N> condition(const Geometry& g, const Operands& data, const Place& at) {
  if constexpr (TEST != Test::nonzero) {
    const auto a = read_as<LEFT_AS, L, N>(g, data.left, at);
    const auto b = read_as<RIGHT_AS, R, N>(g, data.right, at);
    return Mask<N>::of([&](int i) { return u8(holds<TEST>(a.get(i), b.get(i)) ? 0x80 : 0); });
  } else if constexpr (yields_mask<L>) {
    return L::template mask<N>(g, data.left, at);
  } else if constexpr (sizeof(typename L::Item) == 1) {
    return mask_of_bytes(bit_cast<Pack<Bool, N>>(L::template read<N>(g, data.left, at)));
  } else {
    const auto items = L::template read<N>(g, data.left, at);
    return Mask<N>::of([&](int i) { return u8(truth(items.get(i)) ? 0x80 : 0); });
  }
}

template <class R> INLINE bool is_out(typename R::Data branch, const Operands& data) {
  if constexpr (is_scalar<R>) return false;
  else return branch == data.out;
}

// COUNT packs of N items. All loads come before the first store, so that they overlap.
template <int N, int COUNT>
INLINE void select(const Geometry& g, const Operands& data, const Place (&at)[COUNT],
                   const bool (&live)[COUNT]) {
  Mask<N> mask[COUNT] = {};
  Pack<Result, N> x[COUNT] = {}, y[COUNT] = {};
  UNROLL for (int p = 0; p < COUNT; p++) {
    if (live[p]) mask[p] = condition<N>(g, data, at[p]);
  }
  // A branch that nothing selects is not loaded; in place, nor is the pack written.
  const bool keeps_x = X_IN_PLACE && is_out<XReader>(data.x, data);
  const bool keeps_y = Y_IN_PLACE && is_out<YReader>(data.y, data);
  bool changes[COUNT];
  UNROLL for (int p = 0; p < COUNT; p++) {
    const bool needs_x = !SKIPS || any_of(mask[p]), needs_y = !SKIPS || !all_of(mask[p]);
    changes[p] = live[p] && (needs_y || !keeps_x) && (needs_x || !keeps_y);
    if (is_scalar<XReader> || (changes[p] && needs_x))
      x[p] = read_as<Result, XReader, N>(g, data.x, at[p]);
    if (is_scalar<YReader> || (changes[p] && needs_y))
      y[p] = read_as<Result, YReader, N>(g, data.y, at[p]);
  }
  UNROLL for (int p = 0; p < COUNT; p++) {
    if (changes[p]) Writer::write<N>(g, data.out, at[p], blend(mask[p], x[p], y[p]));
  }
}

INLINE void select_item(const Geometry& g, const Operands& data, const Place& at) {
  select<1, 1>(g, data, {at}, {true});
}

// Packs that each start within a row. One that the row's end cuts short goes item by item.
template <int COUNT>
INLINE void select_in_rows(const Geometry& g, const Operands& data, const Place (&at)[COUNT],
                           const bool (&live)[COUNT]) {
  bool whole[COUNT];
  UNROLL for (int p = 0; p < COUNT; p++)
    whole[p] = live[p] && at[p].index[LAST] + LANES <= Index(g.columns);
  select<LANES>(g, data, at, whole);
  UNROLL for (int p = 0; p < COUNT; p++) {
    if (LANES == 1 || whole[p] || !live[p]) continue;
    _Pragma("unroll 1") for (Place item = at[p]; item.index[LAST] < Index(g.columns); item.index[LAST]++) {
      select_item(g, data, item);
    }
  }
}
