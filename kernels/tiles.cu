// RawKernel "tiles": a block selects one tile, reading transposed operands through shared memory.

template <class R>
INLINE void stage(const Geometry& g, typename R::Data data, const Place& corner) {
  if constexpr (is_staged<R>) R::stage(g, data, corner);
}

extern "C" __global__ void __launch_bounds__(THREADS) cuwhere_tiles(PARAMETERS) {
  Place corner = g.locate(blockIdx.x);
  corner.index[ACROSS] *= TILE_ROWS;
  corner.index[LAST] *= TILE_COLUMNS;
  stage<Left>(g, left, corner);
  stage<Right>(g, right, corner);
  stage<XReader>(g, x, corner);
  stage<YReader>(g, y, corner);
  __syncthreads();

  constexpr int PER_ROW = TILE_COLUMNS / LANES, STRIDE = THREADS / PER_ROW,
                COUNT = TILE_ROWS / STRIDE;
  Place at[COUNT];
  bool live[COUNT];
  UNROLL for (int p = 0; p < COUNT; p++) {
    at[p] = corner;
    at[p].index[ACROSS] += p * STRIDE + threadIdx.x / PER_ROW;
    at[p].index[LAST] += threadIdx.x % PER_ROW * LANES;
    live[p] = at[p].index[ACROSS] < Index(g.rows);
  }
  select_in_rows(g, {left, right, x, y, out}, at, live);
}
