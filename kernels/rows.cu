// RawKernel "rows": each thread evaluates PACKS packs, and a warp's packs are neighbours.
//
// A dense output is one run, cut into aligned packs that may straddle rows. Only whole warps take
// packs, so they check no bounds; later threads take the items left at either end, one each.
// Those include a margin, so that a load around a pack of a linear operand needs no check either.
// Any other output has each row cut into packs of its own.

extern "C" __global__ void __launch_bounds__(THREADS) cuwhere_rows(PARAMETERS) {
  const Operands data = OPERANDS;
  const Offset thread = Offset(blockIdx.x) * THREADS + threadIdx.x;
  const Offset first = (thread & -32) * PACKS + (thread & 31);
  Place at[PACKS];
  bool live[PACKS];
  UNROLL for (int p = 0; p < PACKS; p++) {
    at[p] = g.locate(first * LANES + Offset(g.head) + 32 * p * LANES);
    live[p] = DENSE_OUT || first + 32 * p < Offset(g.count);
  }
  if constexpr (!DENSE_OUT) {
    store_in_rows(g, data, at, live);
  } else if (first < Offset(g.count)) {
    store<LANES>(g, data, at, live);
  } else if (const Index edge = thread - Index(g.count) / PACKS; edge < Index(g.edges)) {
    store_item(g, data, g.locate(edge < Index(g.head) ? edge : edge + Index(g.count) * LANES));
  }
}
