// RawKernel "rows": each thread evaluates PACKS packs, and a warp's packs are neighbours. Packs
// start where the stores of the leading output are aligned.
//
// A dense output is one run, cut into packs that may straddle rows. Only whole warps take packs, so
// they check no bounds; later threads take the items left at either end, one each. Those include a
// margin, so that a load around a pack of a linear operand needs no check either.
//
// Any other output has each row cut into packs of its own. The first and the last may stick out.

// The same number, which the compiler must now keep, and not work out again for every access.
template <class T> INLINE T kept(T number) {
  if constexpr (sizeof(T) == 4) asm("" : "+r"(number));
  return number;
}

INLINE Offset number_of_pack(const Geometry& g, Offset pack) {
  return pack * LANES + (DENSE_OUT ? Offset(g.head) : 0);
}

INLINE Place start_of_pack(const Geometry& g, const Operands& data, Offset number) {
  Place at = g.locate(number);
  if constexpr (RAGGED && !DENSE_OUT)
    at.index[LAST] = kept(at.index[LAST] - items_past_alignment(g, data, at));
  return at;
}

// Whether vectors can move a pack. They read a little beyond it, so in an outer row, which may be
// the end of an operand's memory, it needs another pack's room on either side.
INLINE bool is_whole(const Geometry& g, const Place& at) {
  const bool is_inner = NDIM > 1 && at.index[NDIM > 1 ? LAST - 1 : 0] - 1 < Index(g.inner_rows);
  const Offset room = is_inner ? 0 : LANES, column = at.index[LAST];
  return column >= room && column + room <= Offset(g.columns) - LANES;
}

INLINE void store_item_of_pack(const Geometry& g, const Operands& data, Offset pack, u32 item) {
  Place at = start_of_pack(g, data, number_of_pack(g, pack));
  if constexpr (DENSE_OUT) at = g.locate(at.flat + item);
  else at.index[LAST] += item;
  if (DENSE_OUT || at.index[LAST] < Index(g.columns)) store_item(g, data, at);
}

// The warp shares out the packs that are not whole, an item to a lane. One thread alone would keep
// the other 31 waiting. Bit n of `peeled` stands for the nth pack from `first`.
INLINE void store_peeled(const Geometry& g, const Operands& data, Offset first, u32 peeled) {
  constexpr int TEAMS = LANES > 8 ? 2 : 4;  // packs that are taken at once
  const u32 lane = threadIdx.x % 32;
  while (peeled) {
    u32 own = 0;  // its lowest bit is this team's pack
    UNROLL for (int team = 0; team < TEAMS; team++, peeled &= peeled - 1)
      own = team == lane / LANES ? peeled : own;
    if (own) store_item_of_pack(g, data, first + __ffs(own) - 1, lane % LANES);
  }
}

INLINE void store_packs(const Geometry& g, const Operands& data, Offset first) {
  const Offset number = kept(number_of_pack(g, first));
  Place at[PACKS];
  bool live[PACKS];
  u32 peeled[PACKS];
  UNROLL for (int p = 0; p < PACKS; p++) {
    at[p] = start_of_pack(g, data, number + 32 * p * LANES);
    const bool exists = DENSE_OUT || first + 32 * p < Offset(g.count);
    const bool whole = !PEELS || is_whole(g, at[p]);
    live[p] = exists && whole;
    peeled[p] = PEELS ? __ballot_sync(WHOLE_WARP, exists && !whole) : 0;
  }
  store<LANES>(g, data, at, live);
  UNROLL for (int p = 0; p < PACKS; p++)
    store_peeled(g, data, (first & -32) + 32 * p, peeled[p]);
}

KERNEL cuwhere_rows(PARAMETERS) {
  const Operands data = OPERANDS;
  const Offset thread = Offset(blockIdx.x) * THREADS + threadIdx.x;
  const Offset first = (thread & -32) * PACKS + (thread & 31);
  open_counts();
  if (!DENSE_OUT || first < Offset(g.count)) {
    store_packs(g, data, first);
  } else if (const Index edge = thread - Index(g.count) / PACKS; edge < Index(g.edges)) {
    store_item(g, data, g.locate(edge < Index(g.head) ? edge : edge + Index(g.count) * LANES));
  }
  close_counts(data);
}
