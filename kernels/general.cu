// ElementwiseKernel "general": one item a thread, moved byte by byte, so any address will do.
//
// An ElementwiseKernel takes no structs, so the arguments of the other kernels arrive as 64-bit
// words: the geometry, then two words for each operand.

struct Arguments {
  Geometry g;
  u64 leaves[LEAVES][2], outputs[OUTPUTS][2];
};

#define UNPACK_LEAF(k) bit_cast<Reader##k::Data>(a.leaves[k]),
#define UNPACK_OUTPUT(k) bit_cast<char*>(a.outputs[k]),

INLINE Operands operands_of(const Arguments& a) {
  return {FOR_LEAVES(UNPACK_LEAF) FOR_OUTPUTS(UNPACK_OUTPUT)};
}

// CuPy's loop calls this, between `open_counts` and `close_counts`.
INLINE void general(const Arguments& a, Index item) {
  store_item(a.g, operands_of(a), a.g.locate(item));
}
