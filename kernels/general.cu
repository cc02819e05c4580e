// ElementwiseKernel "general": one item a thread, moved byte by byte, so any address will do.
//
// An ElementwiseKernel takes no structs, so the arguments of the other kernels arrive as 64-bit
// words: the geometry, then two words for each operand.

struct Arguments {
  Geometry g;
  u64 operands[5][2];
};

INLINE void general(const Arguments& a, Index item) {
  const Operands data = {bit_cast<Left::Data>(a.operands[LEFT]),
                         bit_cast<Right::Data>(a.operands[RIGHT]),
                         bit_cast<XReader::Data>(a.operands[X]),
                         bit_cast<YReader::Data>(a.operands[Y]), bit_cast<char*>(a.operands[OUT])};
  select_item(a.g, data, a.g.locate(item));
}
