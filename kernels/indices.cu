// RawKernels that count marks, scan the counts, and emit indices. The scan is a launch of its
// own, as a single pass would rely on the order in which blocks run.

extern "C" __global__ void __launch_bounds__(THREADS)
    cuwhere_count(const u32* marks, i64* counts, i64 spans) {
  constexpr int WORDS = SPAN / 1024;
  const i64 span = span_of_warp();
  if (span >= spans) return;
  const auto words = ((const Words<4 * WORDS>*)marks)[32 * span + threadIdx.x % 32];
  u32 count = 0;
  UNROLL for (int w = 0; w < WORDS; w++) count += __popc(words.word[w]);
  count = sum_up_to_lane(count);
  if (threadIdx.x % 32 == 31) counts[span] = count;
}

// One block turns the counts into ranks in place, and puts the total after them.
extern "C" __global__ void __launch_bounds__(SCAN_THREADS) cuwhere_scan(i64* ranks, i64 spans) {
  __shared__ u32 of_warp[SCAN_THREADS / 32];
  i64 before = 0;
  for (i64 first = 0; first < spans; first += SCAN_THREADS) {
    const i64 span = first + threadIdx.x;
    const u32 count = span < spans ? ranks[span] : 0, through = sum_up_to_lane(count);
    if (threadIdx.x % 32 == 31) of_warp[threadIdx.x / 32] = through;
    __syncthreads();
    const u32 own = of_warp[threadIdx.x % 32], warps = sum_up_to_lane(own);
    const u32 earlier = __shfl_sync(WHOLE_WARP, warps - own, threadIdx.x / 32);
    if (span < spans) ranks[span] = before + earlier + through - count;
    before += __shfl_sync(WHOLE_WARP, warps, 31);
    __syncthreads();
  }
  if (threadIdx.x == 0) ranks[spans] = before;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    cuwhere_indices(const Grid grid, const u32* marks, const i64* ranks, i64 spans, i64* out,
                    i64 step, i64 axis_step) {
  each_mark<1>(marks, ranks, spans, [&](const Marks<1>& mark) {
    if (!mark.live[0]) return;
    const Place at = grid.locate(mark.item[0]);
    UNROLL for (int axis = 0; axis < NDIM; axis++)
      out[(mark.base + mark.rank[0]) * step + axis * axis_step] = at.index[axis];
  });
}
