// The tape as a function, over whichever readers the plan chose. `_cuda/evaluate.py` writes BODY.

#define FIELD(k) Reader##k::Data leaf##k;
#define PARAMETER(k) Reader##k::Data leaf##k,
#define ARGUMENT(k) leaf##k,
#define PARAMETERS const Geometry g, FOR_LEAVES(PARAMETER) char *out
#define OPERANDS {FOR_LEAVES(ARGUMENT) out}
#define EACH UNROLL for (int p = 0; p < COUNT; p++)

struct Operands {
  FOR_LEAVES(FIELD)
  char* out;
};

// COUNT packs of N items. One that need not be written has `changes` false.
template <int N, int COUNT>
INLINE void evaluate(const Geometry& g, const Operands& data, const Place (&at)[COUNT],
                     const bool (&live)[COUNT], Pack<Result, N> (&result)[COUNT],
                     bool (&changes)[COUNT]) {
  BODY
}

template <int N> INLINE Pack<Result, N> value(const Geometry& g, const Operands& data, Place at) {
  Pack<Result, N> result[1];
  bool changes[1];
  evaluate<N, 1>(g, data, {at}, {true}, result, changes);
  return result[0];
}

// All loads come before the first store, so that they overlap.
template <int N, int COUNT, class W = Writer>
INLINE void store(const Geometry& g, const Operands& data, const Place (&at)[COUNT],
                  const bool (&live)[COUNT]) {
  Pack<Result, N> result[COUNT];
  bool changes[COUNT];
  evaluate<N, COUNT>(g, data, at, live, result, changes);
  EACH if (changes[p]) W::template write<N>(g, data.out, at[p], result[p]);
}

template <class W = Writer>
INLINE void store_item(const Geometry& g, const Operands& data, const Place& at) {
  store<1, 1, W>(g, data, {at}, {true});
}

// Packs that each start within a row. One that the row's end cuts short goes item by item.
template <int COUNT, class W = Writer>
INLINE void store_in_rows(const Geometry& g, const Operands& data, const Place (&at)[COUNT],
                          const bool (&live)[COUNT]) {
  bool whole[COUNT];
  EACH whole[p] = live[p] && at[p].index[LAST] + LANES <= Index(g.columns);
  store<LANES, COUNT, W>(g, data, at, whole);
  EACH {
    if (LANES == 1 || whole[p] || !live[p]) continue;
    Place item = at[p];
    _Pragma("unroll 1") for (; item.index[LAST] < Index(g.columns); item.index[LAST]++) {
      store_item<W>(g, data, item);
    }
  }
}
