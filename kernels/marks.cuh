// Marks are one bit an item. A warp takes a SPAN of them, and `ranks` counts those before it.
//
// The count and the results both come from the marks, which are the call's own. So a kernel that
// rewrites the mask meanwhile cannot make a write go astray.

constexpr int MOST_LISTED = 512;  // marks in 1,024 items

template <class T> INLINE T sum_up_to_lane(T value) {
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    const T before = __shfl_up_sync(WHOLE_WARP, value, distance);
    if (threadIdx.x % 32 >= distance) value += before;
  }
  return value;
}

INLINE i64 span_of_warp() { return i64(blockIdx.x) * (THREADS / 32) + threadIdx.x / 32; }

// What a lane takes at once. Neighbouring lanes have neighbouring ranks.
template <int COUNT> struct Marks {
  i64 base;  // that `rank` counts from
  u32 rank[COUNT];
  Index item[COUNT];
  bool live[COUNT];
};

// 1,024 items from `first` on, with `count` marks from rank `base` on. Each lane has a word of
// `bits`, and knows how many marks are `before` those.
struct Part {
  Index first;
  i64 base;
  u32 count, bits, before;
};

// Where marks are few, the lanes first list them in shared memory, so that all have work.
template <int COUNT, class F> INLINE void visit_by_list(const Part& part, F visit) {
  __shared__ u16 lists[THREADS / 32][MOST_LISTED];
  u16* list = lists[threadIdx.x / 32];
  const u32 lane = threadIdx.x % 32;
  for (u32 n = part.before, bits = part.bits; bits; bits &= bits - 1) {
    list[n++] = 32 * lane + __ffs(bits) - 1;
  }
  __syncwarp();
  ROLLED for (u32 n = lane; n < part.count; n += 32 * COUNT) {
    Marks<COUNT> marks = {part.base};
    UNROLL for (int p = 0; p < COUNT; p++) {
      marks.rank[p] = n + 32 * p;
      marks.item[p] = part.first + list[n + 32 * p];  // past the count it is stale, and unused
      marks.live[p] = p == 0 || n + 32 * p < part.count;
    }
    visit(marks);
  }
  __syncwarp();
}

// Where they are many, the warp takes a word at a time, and each lane one bit of it.
template <int COUNT, class F> INLINE void visit_by_words(const Part& part, F visit) {
  const u32 lane = threadIdx.x % 32, own = 1u << lane;
  ROLLED for (int w = 0; w < 32; w += COUNT) {
    Marks<COUNT> marks = {part.base};
    UNROLL for (int p = 0; p < COUNT; p++) {
      const u32 word = __shfl_sync(WHOLE_WARP, part.bits, w + p);
      marks.rank[p] = __shfl_sync(WHOLE_WARP, part.before, w + p) + __popc(word & (own - 1));
      marks.item[p] = part.first + lane + 32 * (w + p);
      marks.live[p] = word & own;
    }
    visit(marks);
  }
}

// Calls `visit` with every mark of this warp's span, up to COUNT at a time.
template <int COUNT, class F>
INLINE void each_mark(const u32* marks, const i64* ranks, i64 spans, F visit) {
  static_assert(MOST_LISTED % (32 * COUNT) == 0);
  const i64 span = span_of_warp();
  if (span >= spans) return;
  Part part = {Index(span * SPAN), ranks[span]};
  if (part.base == ranks[span + 1]) return;
  for (int done = 0; done < SPAN; done += 1024, part.first += 1024) {
    part.bits = marks[part.first / 32 + threadIdx.x % 32];
    if (!__any_sync(WHOLE_WARP, part.bits)) continue;
    const u32 through = sum_up_to_lane<u32>(__popc(part.bits));
    part.count = __shfl_sync(WHOLE_WARP, through, 31);
    part.before = through - __popc(part.bits);
    if (part.count <= MOST_LISTED) visit_by_list<COUNT>(part, visit);
    else visit_by_words<COUNT>(part, visit);
    part.base += part.count;
  }
}
