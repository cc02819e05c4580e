// Marks are one bit an item. A warp takes a SPAN of them, and `ranks` counts those before it.
//
// The count and the results both come from the marks, which are the call's own. So a kernel that
// rewrites the mask meanwhile cannot make a write go astray.

constexpr u32 WHOLE_WARP = ~0u;

template <class T> INLINE T sum_up_to_lane(T value) {
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    const T before = __shfl_up_sync(WHOLE_WARP, value, distance);
    if (threadIdx.x % 32 >= distance) value += before;
  }
  return value;
}

INLINE i64 span_of_warp() { return i64(blockIdx.x) * (THREADS / 32) + threadIdx.x / 32; }

// Calls `visit(rank, item)` for each mark of this warp's span. The lanes first list their marks
// in shared memory, so that neighbouring lanes then have neighbouring ranks.
template <class F> INLINE void each_mark(const u32* marks, const i64* ranks, i64 spans, F visit) {
  __shared__ u16 lists[THREADS / 32][1024];
  u16* list = lists[threadIdx.x / 32];
  const u32 lane = threadIdx.x % 32;
  const i64 span = span_of_warp();
  if (span >= spans) return;
  i64 rank = ranks[span];
  if (rank == ranks[span + 1]) return;
  for (Index first = span * SPAN, end = first + SPAN; first < end; first += 1024) {
    u32 bits = marks[first / 32 + lane];
    if (!__any_sync(WHOLE_WARP, bits)) continue;
    const u32 through = sum_up_to_lane<u32>(__popc(bits));
    const u32 total = __shfl_sync(WHOLE_WARP, through, 31);
    for (u32 n = through - __popc(bits); bits; bits &= bits - 1) {
      list[n++] = 32 * lane + __ffs(bits) - 1;
    }
    __syncwarp();
    _Pragma("unroll 1") for (u32 n = lane; n < total; n += 32) visit(rank + n, first + list[n]);
    __syncwarp();
    rank += total;
  }
}
