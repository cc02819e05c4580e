// What becomes of the results of a pass that stores and counts.

// How far this item of the leading output lies past the start of an aligned pack.
INLINE u32 items_past_alignment(const Geometry& g, const Operands& data, const Place& at) {
  return u32(u64(data.out0) + Writer0::offset(g, at)) / Writer0::SIZE % LANES;
}

// A block gathers each count here, and adds it to the output with one atomic.
INLINE u32* block_counts() {
  __shared__ u32 counts[OUTPUTS];
  return counts;
}

// Every thread of a block calls this before it evaluates, and `close_counts` after.
INLINE void open_counts() {
  if constexpr (COUNTS) {
#define CLEAR(k) if (threadIdx.x == 0) block_counts()[k] = 0;
    FOR_COUNTS(CLEAR)
    __syncthreads();
  }
}

INLINE void close_counts(const Operands& data) {
  if constexpr (COUNTS) {
    __syncthreads();
#define PUBLISH(k) \
  if (threadIdx.x == 0 && block_counts()[k]) atomicAdd((u64*)data.out##k, u64(block_counts()[k]));
    FOR_COUNTS(PUBLISH)
  }
}

template <int N, int COUNT>
INLINE void add_to_count(int output, const Mask<N> (&masks)[COUNT], const bool (&live)[COUNT]) {
  u32 found = 0;
  EACH found += live[p] ? count_of(masks[p]) : 0;
  atomicAdd(block_counts() + output, found);
}

// All loads come before the first store. So they overlap, and every output sees the inputs as they
// were, even if another is written over one of them.
template <int N, int COUNT>
INLINE auto store(const Geometry& g, const Operands& data, const Place (&at)[COUNT],
                  const bool (&live)[COUNT]) {
  const auto results = evaluate<N, COUNT>(g, data, at, live);
#define WRITE(k) \
  EACH if (results.changes##k[p]) Writer##k::write<N>(g, data.out##k, at[p], results.value##k[p]);
#define WRITE_WHERE(k, mask) \
  EACH if (live[p])          \
    Writer##k::write_where<N>(g, data.out##k, at[p], results.value##k[p], results.value##mask[p]);
#define ADD(k) add_to_count(k, results.value##k, live);
  FOR_STORES(WRITE)
  FOR_MASKED_STORES(WRITE_WHERE)
  FOR_COUNTS(ADD)
  return results;
}

INLINE void store_item(const Geometry& g, const Operands& data, const Place& at) {
  store<1, 1>(g, data, {at}, {true});
}
