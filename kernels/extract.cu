// RawKernel "extract": evaluates the tape at each mark, and nowhere else.

extern "C" __global__ void __launch_bounds__(THREADS)
    cuwhere_extract(PARAMETERS, const u32* marks, const i64* ranks) {
  const Operands data = OPERANDS;
  each_mark(marks, ranks, (g.count + SPAN - 1) / SPAN, [&](i64 rank, Index item) {
    value<1>(g, data, g.locate(item)).store<sizeof(Result)>(out + rank * sizeof(Result));
  });
}
