// A tile is 32 rows of TILE_PACKS packs. A row's packs start after its head, the few items before
// its first aligned store. Only RAGGED rows have one.

constexpr int TILE_PACKS = 8 * PACKS, TILE_COLUMNS = TILE_PACKS * LANES, WARPS = THREADS / 32;

INLINE Place corner_of_tile(const Geometry& g) {
  Place corner = g.locate(blockIdx.x);
  corner.index[ACROSS] *= 32;
  corner.index[LAST] *= TILE_COLUMNS;
  return corner;
}

// A transposed operand, which its block first copies to shared memory along its dense axis.
template <int SLOT, class T> struct Staged {
  using Data = char*;
  using Plain = Strided<SLOT, T, false, ANY_STEP, false, NoFloors>;
  using Cell = Pack<T, LANES>;
  static constexpr int CELL = sizeof(Cell);

  // A spare cell makes the pitch odd, which spreads a column over the banks. It also holds the
  // items that a head pushes into the next tile.
  static INLINE char* cell(u32 row, u32 pack) {
    __shared__ Words<CELL> tile[32][TILE_PACKS + 1];
    return (char*)&tile[row][pack];
  }

  // Each lane gathers cells of one row, so each load of a warp runs along the dense axis.
  static INLINE void stage(const Geometry& g, Data data) {
    constexpr int COUNT = PACKS + RAGGED;
    const u32 row = threadIdx.x % 32, first = threadIdx.x / 32;
    Place at = corner_of_tile(g);
    at.index[ACROSS] += row;
    at.index[LAST] += first * LANES;
    const char* from = data + Plain::offset(g, at);
    const i64 stride = g.maps[SLOT].strides[LAST];
    Cell cells[COUNT] = {};
    const auto exists = [&](int p) { return p < PACKS || first == 0; };
    const Index columns = at.index[ACROSS] < Index(g.rows) ? g.columns : 0;
    UNROLL for (int p = 0; p < COUNT; p++) {
      const int ahead = p * WARPS * LANES;
      if (exists(p) && at.index[LAST] + ahead + LANES <= columns)
        cells[p] = Cell::of([&](int i) { return load_item<T>(from + (ahead + i) * stride); });
    }
    UNROLL for (int p = 0; p < COUNT; p++) {
      if (exists(p)) *(Words<CELL>*)cell(row, first + p * WARPS) = bit_cast<Words<CELL>>(cells[p]);
    }
  }

  template <int N> static INLINE Pack<T, N> read(const Geometry& g, Data data, const Place& at) {
    if constexpr (N < LANES) {
      return Plain::template read<N>(g, data, at);  // an item at the edge of a row
    } else {
      const char* from = cell(at.index[ACROSS] % 32, at.index[LAST] % TILE_COLUMNS / LANES);
      const u32 head = at.index[LAST] % LANES;
      if constexpr (!RAGGED) {
        return bit_cast<Cell>(*(const Words<CELL>*)from);
      } else if constexpr (Cell::BYTES == CELL) {
        using Cells = Stretch<T, LANES, 1, false>;
        return items_of(Cells{Cells::Memory::template load<CELL>(from), u32(head * sizeof(T))});
      } else {  // two bytes in each word
        const u32* words = (const u32*)from;
        return {{head ? permute(words[0], words[1], 0x3241) : words[0]}};
      }
    }
  }
};
