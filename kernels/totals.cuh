// The running values of a pass's reductions. `_cuda/folding.py` declares what each one folds by.

namespace fold {
using ufunc::add, ufunc::logical_or, ufunc::logical_and;
using ufunc::maximum, ufunc::minimum, ufunc::fmax, ufunc::fmin;

// In three instructions, since it is open which NaN or which zero a reduction gives.
#define EXTREME(name, instruction)                                             \
  INLINE float name(float a, float b) {                                        \
    asm("{ .reg .pred nan; setp.nan.f32 nan, %0, %1; " instruction " %0, %0, %1; " \
        "selp.f32 %0, 0f7FC00000, %0, nan; }" : "+f"(a) : "f"(b));             \
    return a;                                                                  \
  }
EXTREME(maximum, "max.f32")
EXTREME(minimum, "min.f32")
}  // namespace fold

// A few items are joined in a cheap type, and only their subtotal in the type of the total. So
// float32 is summed in float64, which most cards are slow at, and bools are counted in 32 bits.
template <class Item, class Reduced, bool ADDS, bool FEW> struct Running {
  using Wide = decltype(widened(Reduced()));
  using Subtotal = typename Either<ADDS && same<Item, Bool> && !same<Reduced, Bool>, u32, Wide>::type;
  using Total = typename Either<ADDS && same<Reduced, float>, double, Wide>::type;
  using type = typename Either<FEW, Subtotal, Total>::type;
};

// As `cast`, but the sign of a NaN is open.
template <class To, class From> INLINE To converted(From value) {
  if constexpr (same<From, float> && same<To, double>) return widen(value);
  else return cast<To>(value);
}

#define RUNNING(k) typename Running<Result##k, Reduced##k, ADDS##k, FEW>::type
#define OF_BITS(k, bits) cast<RUNNING(k)>(bit_cast<Reduced##k>(u64(bits)))

template <bool FEW> struct Folded {
#define FIELD(k) RUNNING(k) of##k;
  FOR_FOLDS(FIELD)

  static INLINE Folded of_nothing() {
#define NOTHING(k) OF_BITS(k, NEUTRAL##k),
    return {FOR_FOLDS(NOTHING)};
  }

  // `starts` has the bits of an item for each output.
  static INLINE Folded of_bits(const u64* starts) {
#define START(k) OF_BITS(k, starts[k]),
    return {FOR_FOLDS(START)};
  }

  template <class R> static INLINE Folded of_item(const R& results, int p, int i) {
#define ITEM(k) cast<RUNNING(k)>(widened(results.value##k[p].get(i))),
    return {FOR_FOLDS(ITEM)};
  }

  template <bool OTHER> INLINE void take(const Folded<OTHER>& other) {
#define TAKE(k) of##k = fold::FOLD##k(of##k, converted<RUNNING(k)>(other.of##k));
    FOR_FOLDS(TAKE)
  }
};
using Subtotals = Folded<true>;
using Totals = Folded<false>;

// Writes N neighbouring results, from the one numbered `first`, which is a multiple of N.
template <int N, bool FEW>
INLINE void write_results(const Operands& data, const u64* starts, Index first,
                          const Folded<FEW> (&totals)[N]) {
  Folded<FEW> done[N];
  UNROLL for (int i = 0; i < N; i++) {
    done[i] = Folded<FEW>::of_bits(starts);
    done[i].take(totals[i]);
  }
#define WRITE_RESULTS(k)                                                                   \
  using Done##k = Pack<Reduced##k, N>;                                                     \
  Done##k::of([&](int i) { return cast<Reduced##k>(done[i].of##k); })                      \
      .template store<(Done##k::BYTES < 16 ? Done##k::BYTES : 16)>(data.out##k +           \
                                                                   first * sizeof(Reduced##k));
  FOR_FOLDS(WRITE_RESULTS)
}
