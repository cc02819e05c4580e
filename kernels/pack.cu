// RawKernel "pack": a thread turns eight items of a row into one byte.

KERNEL cuwhere_pack(PARAMETERS) {
  const Operands data = OPERANDS;
  const Index byte = Index(blockIdx.x) * THREADS + threadIdx.x;
  if (byte >= Index(g.count)) return;
  Place at = g.locate(8 * byte);
  u32 bits = 0;
  if (at.index[LAST] + 8 <= Index(g.columns)) {
    bits = bits_of(value<8>(g, data, at));
  } else {
    for (int bit = 0; at.index[LAST] < Index(g.columns); bit++, at.index[LAST]++) {
      bits |= any_of(value<1>(g, data, at)) << bit;
    }
  }
  out0[byte] = bits;
}
