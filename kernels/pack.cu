// RawKernel "pack": a thread turns eight items of a row into one byte.

extern "C" __global__ void __launch_bounds__(THREADS) cuwhere_pack(PARAMETERS) {
  const Operands data = {left, right, x, y, out};
  const Index byte = Index(blockIdx.x) * THREADS + threadIdx.x;
  if (byte >= Index(g.count)) return;
  Place at = g.locate(8 * byte);
  u32 bits = 0;
  if (at.index[LAST] + 8 <= Index(g.columns)) {
    const Mask<8> mask = condition<8>(g, data, at);
    // The product gathers a word's four top bits into its highest four.
    bits = mask.word[0] * 0x00204081 >> 28 | mask.word[1] * 0x00204081 >> 28 << 4;
  } else {
    for (int bit = 0; at.index[LAST] < Index(g.columns); bit++, at.index[LAST]++) {
      bits |= any_of(condition<1>(g, data, at)) << bit;
    }
  }
  out[byte] = bits;
}
