// The tape as a function, over whichever readers the plan chose. `_cuda/evaluate.py` writes BODY.

#define LEAF_FIELD(k) Reader##k::Data leaf##k;
#define LEAF_PARAMETER(k) , Reader##k::Data leaf##k
#define LEAF_ARGUMENT(k) leaf##k,
#define OUTPUT_FIELD(k) char* out##k;
#define OUTPUT_PARAMETER(k) , char* out##k
#define OUTPUT_ARGUMENT(k) out##k,
#define INPUTS const Geometry g FOR_LEAVES(LEAF_PARAMETER)
#define PARAMETERS INPUTS FOR_OUTPUTS(OUTPUT_PARAMETER)
#define OPERANDS {FOR_LEAVES(LEAF_ARGUMENT) FOR_OUTPUTS(OUTPUT_ARGUMENT)}
#define EACH UNROLL for (int p = 0; p < COUNT; p++)

// Unless it is told how many blocks to make room for, `ptxas` saves registers at any price: it
// spills around a costly step, and in a kernel that peels it puts off the second pack's loads.
constexpr int LEAST_BLOCKS = COSTLY || (PEELS && PACKS > 1);
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, LEAST_BLOCKS)

struct Operands {
  FOR_LEAVES(LEAF_FIELD)
  FOR_OUTPUTS(OUTPUT_FIELD)
};

// For each output and then each mask, COUNT packs of N items. A pack that need not be written has
// `changes` false.
#define RESULT_FIELDS(k) Pack<Result##k, N> value##k[COUNT]; bool changes##k[COUNT];
template <int N, int COUNT> struct Results {
  FOR_RESULTS(RESULT_FIELDS)
};

// For BODY: `name` is `expression` for each pack that is `wanted`.
#define LET(name, wanted, ...)                      \
  const auto name##_at = [&](int p) { return __VA_ARGS__; }; \
  decltype(name##_at(0)) name[COUNT] = {};          \
  EACH if (wanted) name[p] = name##_at(p);

template <int N, int COUNT>
INLINE Results<N, COUNT> evaluate(const Geometry& g, const Operands& data, const Place (&at)[COUNT],
                                  const bool (&live)[COUNT]) {
  Results<N, COUNT> results;
  BODY
  return results;
}

template <int N> INLINE auto value(const Geometry& g, const Operands& data, Place at) {
  return evaluate<N, 1>(g, data, {at}, {true}).value0[0];
}
