// RawKernel "tiles": a block evaluates one tile, reading transposed operands through shared memory.
//
// Every row has the same count of whole packs, and of items left at its two ends. The first tile
// of the row takes those one at a time.

KERNEL cuwhere_tiles(PARAMETERS) {
  // Eight threads share a row. A warp's rows are eight apart, which puts them in different banks.
  static_assert(WARPS == 8);
  constexpr int COUNT = PACKS;
  const Operands data = OPERANDS;
  open_counts();
  const u32 first = threadIdx.x % 8;
  Place row = corner_of_tile(g);
  row.index[ACROSS] += threadIdx.x / 32 + (threadIdx.x & 24);
  const bool inside = row.index[ACROSS] < Index(g.rows);
  const u32 head = RAGGED ? -items_past_alignment(g, data, row) % LANES : 0;
  const Index packed = Index(g.count) * LANES;

  Place at[COUNT];
  bool live[COUNT];
  EACH {
    at[p] = row;
    at[p].index[LAST] += (first + 8 * p) * LANES;
    live[p] = inside && at[p].index[LAST] < packed;
    at[p].index[LAST] += head;
  }
  store<LANES>(g, data, at, live);

  if (LANES > 1 && inside && !row.index[LAST]) {
    ROLLED for (u32 edge = first; edge < u32(g.edges); edge += 8) {
      row.index[LAST] = edge < head ? edge : edge + packed;
      store_item(g, data, row);
    }
  }
  close_counts(data);
}
