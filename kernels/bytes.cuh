// Ufuncs of uint8, int8 and bool, on the four items of a word at once. A GPU has time for only
// about ten instructions for each byte that it moves, so these cannot go item by item.
//
// Bools come and go as 0 or 1.

namespace bytes {

constexpr u32 ONES = 0x01010101, LOW_BITS = ~TOP_BITS;

INLINE u32 truths(u32 a) { return (((a & LOW_BITS) + LOW_BITS) | a) >> 7 & ONES; }

INLINE u32 merge(u32 which, u32 x, u32 y) { return (x & which) | (y & ~which); }

#define OF_ONE(name, value) template <class T> INLINE u32 name(u32 a) { return value; }
#define OF_TWO(name, value) template <class T> INLINE u32 name(u32 a, u32 b) { return value; }

// The low seven bits are computed apart, so that nothing carries into the next item.
OF_TWO(add, ((a & LOW_BITS) + (b & LOW_BITS)) ^ ((a ^ b) & TOP_BITS))
OF_TWO(subtract, ((a | TOP_BITS) - (b & LOW_BITS)) ^ (~(a ^ b) & TOP_BITS))

// Where the top bits differ they decide. Elsewhere the low bits do, by whether they borrow.
template <class T> INLINE u32 less(u32 a, u32 b) {
  const u32 borrows = ~((a | TOP_BITS) - (b & LOW_BITS));
  return merge(a ^ b, same<T, i8> ? a : b, borrows) >> 7 & ONES;
}
OF_TWO(greater, less<T>(b, a))
OF_TWO(less_equal, less<T>(b, a) ^ ONES)
OF_TWO(greater_equal, less<T>(a, b) ^ ONES)
OF_TWO(not_equal, truths(a ^ b))
OF_TWO(equal, truths(a ^ b) ^ ONES)
OF_TWO(maximum, merge(less<T>(a, b) * 255, b, a))
OF_TWO(minimum, merge(less<T>(a, b) * 255, a, b))

OF_TWO(bitwise_and, a & b)
OF_TWO(bitwise_or, a | b)
OF_TWO(bitwise_xor, a ^ b)
OF_ONE(invert, ~a)
OF_TWO(logical_and, truths(a) & truths(b))
OF_TWO(logical_or, truths(a) | truths(b))
OF_TWO(logical_xor, truths(a) ^ truths(b))
OF_ONE(logical_not, truths(a) ^ ONES)

}  // namespace bytes

// Build a pack of bytes from `word(0)`, `word(1)` and so on.
template <class T, int N, class F> INLINE Pack<T, N> of_words(F word) {
  Pack<T, N> pack;
  UNROLL for (int w = 0; w < pack.WORDS; w++)
    pack.word[w] = word(w) & ~0u >> (N < 4 ? 32 - 8 * N : 0);
  return pack;
}
