// The plan's numbers, and the formula that addresses every operand:
//
//   start + sum(stride * index) + sum(stride * ((sum(scale * index) + residue) / divisor))
//
// `_cuda/geometry.py` writes these structs, field by field.

// 32 bits when every count and span allows. Sums wrap as unsigned, then count as signed.
using Index = Either<WIDE, u64, u32>::type;
using Offset = Either<WIDE, i64, i32>::type;
constexpr int LAST = NDIM - 1;

struct Divisor {
  u64 value, magic, shift;

  // Exact for dividends below half of Index's range.
  INLINE Index divide(Index n) const {
    if constexpr (WIDE) return (__umul64hi(n, magic) + n) >> u32(shift);
    else return (__umulhi(n, u32(magic)) + n) >> u32(shift);
  }
};

struct Term {
  i64 stride, scales[NDIM], residue;
  Divisor divisor;
};

// An item of the loop nest, by its number and by its index. The compiler drops the unused one.
struct Place {
  Offset flat;
  Index index[NDIM];
};

struct Map {
  i64 start, low, high;  // [low, high) is all the memory that the operand spans
  i64 strides[NDIM];
};

// Those of all operands, in a row.
template <int COUNT> struct Terms {
  Term terms[COUNT];

  INLINE Index quotient(int k, const Place& at, Index ahead) const {
    Index dividend = Index(terms[k].residue) + ahead * Index(terms[k].scales[LAST]);
    UNROLL for (int axis = 0; axis < NDIM; axis++)
      dividend += at.index[axis] * Index(terms[k].scales[axis]);
    return terms[k].divisor.divide(dividend);
  }

  INLINE Index term(int k, const Place& at, Index ahead) const {
    return quotient(k, at, ahead) * Index(terms[k].stride);
  }
};

// Takes no room, as parameters end at 4 KiB.
template <> struct Terms<0> {
  INLINE Index quotient(int, const Place&, Index) const { return 0; }
  INLINE Index term(int, const Place&, Index) const { return 0; }
};

// An operand has the terms from FIRST to END. Those from MOVING on change along a row.
template <int FIRST_, int MOVING_, int END_> struct Floors {
  static constexpr int FIRST = FIRST_, MOVING = MOVING_, END = END_;
};
using NoFloors = Floors<0, 0, 0>;

// The extents that work is numbered over.
struct Grid {
  Divisor extents[NDIM];

  INLINE Place locate(Offset number) const {
    Place at;
    Index flat = at.flat = number;
    UNROLL for (int axis = LAST; axis > 0; axis--) {
      const Index outer = extents[axis].divide(flat);
      at.index[axis] = flat - outer * Index(extents[axis].value);
      flat = outer;
    }
    at.index[0] = flat;
    return at;
  }
};

struct Geometry : Terms<TERMS> {
  u64 count;        // of packs; for tiles, of those in a row; for marks, of items
  u64 head, edges;  // items before the first pack, and those plus the items after the last
  u64 rows, columns;
  u64 inner_rows;  // from the second on, those with some of every operand's memory on both sides
  u64 stairs;  // digit k, in base 16, is k / columns + 1
  Grid grid;
  Map maps[MAPS];  // the arrays among the leaves, then the outputs

  INLINE Place locate(Offset number) const { return grid.locate(number); }

  // Of the item `ahead` steps along the row. A LINEAR operand has the whole nest as its row.
  template <int SLOT, bool LINEAR, class F>
  INLINE Offset offset(const Place& at, Index ahead = 0) const {
    const Map& map = maps[SLOT];
    Index sum = Index(map.start) + ahead * Index(map.strides[LAST]);
    if constexpr (LINEAR) return sum + at.flat * Index(map.strides[LAST]);
    UNROLL for (int axis = 0; axis < NDIM; axis++)
      sum += at.index[axis] * Index(map.strides[axis]);
    UNROLL for (int k = F::FIRST; k < F::END; k++)
      sum += term(k, at, ahead);
    return sum;
  }
};
