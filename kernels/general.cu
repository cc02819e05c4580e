// ElementwiseKernel "general": one item a thread, moved byte by byte, so any address will do.
//
// An ElementwiseKernel takes no structs, so the arguments of the other kernels arrive as 64-bit
// words: the geometry, then two words for each operand.

struct Arguments {
  Geometry g;
  u64 operands[LEAVES + 1][2];
};

#define UNPACKED(k) bit_cast<Reader##k::Data>(a.operands[k]),

INLINE void general(const Arguments& a, Index item) {
  const Operands data = {FOR_LEAVES(UNPACKED) bit_cast<char*>(a.operands[LEAVES])};
  store_item(a.g, data, a.g.locate(item));
}
