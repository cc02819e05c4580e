// RawKernel "reduce": a pass with reductions, which may also store and count.
//
// A team of threads shares the items of one result, and joins what its members find by a tree in
// shared memory. Where results are few, several teams each leave a part, and a second launch joins
// those in the same way. So the order depends on the shape alone.

// `_cuda/folding.py` writes this. Items are numbered ((sheet, round), column, place in the line).
struct Nest {
  Divisor width, line;
  u64 rounds, results, items;  // the last is for each result
  u64 team, parts;             // the size of a team is a power of two
  u64 joins;                   // whether the items are the parts of an earlier launch
  u64 starts[OUTPUTS];
};

// float32 is summed in float64.
template <class T, bool ADDS>
using Total = typename Either<ADDS && same<T, float>, double, decltype(widened(T()))>::type;

// A thread's place in its team. Neighbours take neighbouring items.
struct Seat {
  Index result, part, member, distance;

  INLINE Seat(const Nest& nest) {
    const u32 team = nest.team, teams = THREADS / team, parts = nest.joins ? 1 : nest.parts;
    const bool along_lines = nest.joins || nest.line.value > 1;
    const u32 quick = along_lines ? team : teams, shift = __ffs(quick) - 1;
    const u32 low = threadIdx.x & (quick - 1), high = threadIdx.x >> shift;
    result = Index(blockIdx.x / parts) * teams + (along_lines ? high : low);
    part = blockIdx.x % parts;
    member = along_lines ? low : high;
    distance = along_lines ? 1 : teams;
  }
};

// Member 0 gets the team's total.
template <class T, class F> INLINE T joined(T total, const Nest& nest, const Seat& seat, F join) {
  __shared__ u64 totals[THREADS];
  T* own = (T*)(totals + threadIdx.x);
  for (u32 half = u32(nest.team) / 2; half; half /= 2) {
    if (seat.member >= half && seat.member < 2 * half) *own = total;
    __syncthreads();
    if (seat.member < half) total = join(total, *(T*)(totals + threadIdx.x + half * seat.distance));
  }
  __syncthreads();
  return total;
}

// The parts follow the results, eight bytes to each.
template <class T> INLINE T* part_of(char* out, const Nest& nest, Index result, Index part) {
  return (T*)((u64*)out + nest.results + result * nest.parts + part);
}

#define TOTAL(k) Total<Reduced##k, ADDS##k>
#define JOIN(k, a, b) TOTAL(k)(ufunc::FOLD##k(a, b))

KERNEL cuwhere_reduce(PARAMETERS, const Nest nest) {
  const Operands data = OPERANDS;
  const Seat seat(nest);
  const bool exists = seat.result < Index(nest.results);
#define BEGIN(k) TOTAL(k) total##k = cast<TOTAL(k)>(bit_cast<Reduced##k>(u64(NEUTRAL##k)));
  FOR_FOLDS(BEGIN)
  open_counts();
  if (exists && nest.joins) {
    ROLLED for (Index part = seat.member; part < Index(nest.parts); part += Index(nest.team)) {
#define TAKE_PART(k) total##k = JOIN(k, total##k, *part_of<TOTAL(k)>(out##k, nest, seat.result, part));
      FOR_FOLDS(TAKE_PART)
    }
  } else if (exists) {
    const Index width = nest.width.value, line = nest.line.value, items = nest.items;
    const Index sheet = nest.width.divide(seat.result), step = nest.team * nest.parts;
    const Index origin = (seat.result + sheet * (Index(nest.rounds) - 1) * width) * line;
    ROLLED for (Index first = seat.part * Index(nest.team) + seat.member; first < items;
                first += PACKS * step) {
      constexpr int COUNT = PACKS;
      Place at[COUNT];
      bool live[COUNT];
      EACH {
        live[p] = first + p * step < items;
        const Index item = live[p] ? first + p * step : first;
        at[p] = g.locate(origin + item + nest.line.divide(item) * (width - 1) * line);
      }
      const auto results = store<1>(g, data, at, live);
#define TAKE(k) \
  EACH if (live[p]) total##k = JOIN(k, total##k, cast<TOTAL(k)>(widened(results.value##k[p].get(0))));
      FOR_FOLDS(TAKE)
    }
  }
  close_counts(data);
#define FINISH(k)                                                                                 \
  total##k = joined(total##k, nest, seat, [](TOTAL(k) a, TOTAL(k) b) { return JOIN(k, a, b); });  \
  if (exists && !seat.member && nest.parts > 1 && !nest.joins) {                                  \
    *part_of<TOTAL(k)>(out##k, nest, seat.result, seat.part) = total##k;                          \
  } else if (exists && !seat.member) {                                                            \
    const auto start = cast<TOTAL(k)>(bit_cast<Reduced##k>(nest.starts[k]));                      \
    ((Reduced##k*)out##k)[seat.result] = cast<Reduced##k>(JOIN(k, start, total##k));              \
  }
  FOR_FOLDS(FINISH)
}
