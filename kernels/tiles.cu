// RawKernel "tiles": a block evaluates one tile, reading transposed operands through shared memory.

template <class R>
INLINE void stage(const Geometry& g, typename R::Data data, const Place& corner) {
  if constexpr (is_staged<R>) R::stage(g, data, corner);
}

#define STAGE(k) stage<Reader##k>(g, leaf##k, corner);

extern "C" __global__ void __launch_bounds__(THREADS) cuwhere_tiles(PARAMETERS) {
  Place corner = g.locate(blockIdx.x);
  corner.index[ACROSS] *= TILE_ROWS;
  corner.index[LAST] *= TILE_COLUMNS;
  FOR_LEAVES(STAGE)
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
  store_in_rows(g, OPERANDS, at, live);
}
