// RawKernel "mark": a thread turns LANES items into bits, in one run that ignores the rows.
// The marks end in zeros, up to a whole span.

KERNEL cuwhere_mark(PARAMETERS) {
  using Bits = Either<LANES == 8, u8, u16>::type;
  const Operands data = OPERANDS;
  const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x, first = thread * LANES;
  const Index size = g.count;
  u32 bits = 0;
  if (first + LANES <= size) {
    bits = bits_of(value<LANES>(g, data, g.locate(first)));
  } else {
    if (first >= (size + SPAN - 1) / SPAN * SPAN) return;
    ROLLED for (Index item = first; item < size; item++) {
      bits |= any_of(value<1>(g, data, g.locate(item))) << (item - first);
    }
  }
  ((Bits*)out0)[thread] = bits;
}
