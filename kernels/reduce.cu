// RawKernel "reduce": a pass with reductions, which may also store and count.
//
// Items are numbered ((sheet, round), column, place in the line), and a pack starts at a multiple
// of LANES. The few items that are in no whole pack of a line or a sheet, its edges, go one by one.
//
// A team of threads shares the packs of one unit, and joins what its members find by a tree.
// Where units are few, several teams each leave a part, and a second launch joins
// those in the same way. So no timing can change the order.

// `_cuda/folding.py` says when each is taken.
enum Walk { ALONG_A_LINE, ALONG_LINES, ACROSS_COLUMNS, SHORT_LINES };
constexpr bool ALONG = WALK == ALONG_A_LINE || WALK == ALONG_LINES;

// `_cuda/folding.py` writes this.
struct Nest {
  Divisor width, units_in_sheet, packs_in_line, teams_in_unit;
  u64 line, rounds, units;
  u64 turns, edges;  // for each unit: the packs, and the places of edges, that may exist
  u64 parts;         // for each result; 1 if the results are written at once
  u64 team;          // a power of two
  u64 joins;         // whether the items are the parts of an earlier launch
  u64 starts[OUTPUTS];
};

// A thread's place in its team. Neighbours take neighbouring packs.
struct Seat {
  Index unit, part, member, distance, first_turn, step;

  INLINE Seat(const Nest& nest) {
    const u32 team = nest.team, teams = THREADS >> __ffs(team) - 1;
    const bool neighbours_share = nest.joins || ALONG;
    const u32 quick = neighbours_share ? team : teams, shift = __ffs(quick) - 1;
    const u32 low = threadIdx.x & (quick - 1), high = threadIdx.x >> shift;
    const Index group = nest.teams_in_unit.divide(blockIdx.x);
    unit = group * teams + (neighbours_share ? high : low);
    part = blockIdx.x - group * Index(nest.teams_in_unit.value);
    member = neighbours_share ? low : high;
    distance = neighbours_share ? 1 : teams;
    first_turn = part * team + member;
    step = team * Index(nest.teams_in_unit.value);
  }

  INLINE bool exists(const Nest& nest) const { return unit < Index(nest.units); }
};

INLINE Totals of_later_lane(const Totals& own, u32 distance) {
  u32 words[(sizeof(Totals) + 3) / 4] = {};
  memcpy(words, &own, sizeof(Totals));
  UNROLL for (u32& word : words) word = __shfl_down_sync(WHOLE_WARP, word, distance);
  return bit_cast<Totals>(words);
}

// Member 0 gets the team's totals.
INLINE void join_team(Totals& own, const Nest& nest, const Seat& seat) {
  __shared__ Totals shown[THREADS];
  u32 half = u32(nest.team) / 2;
  ROLLED for (; half * seat.distance >= 32; half /= 2) {
    if (seat.member >= half && seat.member < 2 * half) shown[threadIdx.x] = own;
    __syncthreads();
    if (seat.member < half) own.take(shown[threadIdx.x + half * seat.distance]);
  }
  __syncthreads();
  // The members that are left share a warp.
  if (!__any_sync(WHOLE_WARP, seat.member < half)) return;
  ROLLED for (; half; half /= 2) own.take(of_later_lane(own, half * seat.distance));
}

INLINE Index pack_below(Index item) { return item & -Index(LANES); }
INLINE Index pack_above(Index item) { return pack_below(item + LANES - 1); }

// The items from `start` to `stop` have 2 * LANES places for edges. Returns `stop` for an empty one.
INLINE Index edge_item(Index start, Index stop, Index place) {
  if (place < LANES) return start + place < pack_above(start) ? start + place : stop;
  return min(pack_below(stop) + place - LANES, stop);
}

INLINE Subtotals take_item(const Geometry& g, const Operands& data, Index item) {
  return Subtotals::of_item(store<1, 1>(g, data, {g.locate(item)}, {true}), 0, 0);
}

// A unit is a result, which has a line in each round.
INLINE void along_lines(const Geometry& g, const Operands& data, const Nest& nest, Totals* parts) {
  constexpr int COUNT = PACKS;
  const Seat seat(nest);
  const Index line = nest.line, round_step = Index(nest.width.value) * line;
  const Index earlier_rounds = nest.width.divide(seat.unit) * (Index(nest.rounds) - 1);
  const Index origin = seat.unit * line + earlier_rounds * round_step;
  const Index turns = seat.exists(nest) ? nest.turns : 0, edges = turns ? nest.edges : 0;
  Totals totals = Totals::of_nothing();
  ROLLED for (Index first = seat.first_turn; first < turns; first += COUNT * seat.step) {
    Place at[COUNT];
    bool live[COUNT];
    EACH {
      const Index turn = first + p * seat.step;
      const Index round = WALK == ALONG_LINES ? nest.packs_in_line.divide(turn) : 0;
      const Index start = origin + round * round_step;
      const Index item = pack_above(start) + (turn - round * Index(nest.packs_in_line.value)) * LANES;
      live[p] = turn < turns && item + LANES <= start + line;
      at[p] = g.locate(item);
    }
    const auto results = store<LANES>(g, data, at, live);
    Subtotals of_packs = Subtotals::of_nothing();
    EACH if (live[p]) {
      Subtotals of_pack = Subtotals::of_item(results, p, 0);
      UNROLL for (int i = 1; i < LANES; i++) of_pack.take(Subtotals::of_item(results, p, i));
      of_packs.take(of_pack);
    }
    totals.take(of_packs);
  }
  ROLLED for (Index edge = seat.first_turn; LANES > 1 && edge < edges; edge += seat.step) {
    const Index start = origin + edge / (2 * LANES) * round_step, stop = start + line;
    const Index item = edge_item(start, stop, edge % (2 * LANES));
    if (item < stop) totals.take(take_item(g, data, item));
  }
  join_team(totals, nest, seat);
  if (!seat.exists(nest) || seat.member) return;
  if (nest.parts > 1) parts[seat.unit * Index(nest.parts) + seat.part] = totals;
  else write_results<1, false>(data, nest.starts, seat.unit, {totals});
}

// A unit is a column of packs, and each lane has its own total. If LANES does not divide the width,
// a turn spans as many rounds as make whole packs, and each of those rounds leaves its own part.
INLINE void across_columns(const Geometry& g, const Operands& data, const Nest& nest, Totals* parts) {
  constexpr int COUNT = PACKS;
  const Seat seat(nest);
  const Index width = nest.width.value, units = nest.units_in_sheet.value, period = units * LANES;
  const Index sheet = nest.units_in_sheet.divide(seat.unit), column = seat.unit - sheet * units;
  const Index start = sheet * Index(nest.rounds) * width, stop = start + Index(nest.rounds) * width;
  const Index origin = pack_below(start) + column * LANES, turns = seat.exists(nest) ? nest.turns : 0;
  Totals totals[LANES];
  UNROLL for (int i = 0; i < LANES; i++) totals[i] = Totals::of_nothing();
  ROLLED for (Index first = seat.first_turn; first < turns; first += COUNT * seat.step) {
    Place at[COUNT];
    bool live[COUNT];
    EACH {
      const Index turn = first + p * seat.step, item = origin + turn * period;
      live[p] = turn < turns && item >= start && item + LANES <= stop;
      at[p] = g.locate(item);
    }
    const auto results = store<LANES>(g, data, at, live);
    UNROLL for (int i = 0; i < LANES; i++) {
      Subtotals of_packs = Subtotals::of_nothing();
      EACH if (live[p]) of_packs.take(Subtotals::of_item(results, p, i));
      totals[i].take(of_packs);
    }
  }
  const Index edges = LANES > 1 && turns && !seat.first_turn ? nest.edges : 0;
  ROLLED for (Index edge = 0; edge < edges; edge++) {
    const Index item = edge_item(start, stop, edge), pack = item / LANES - start / LANES;
    if (item == stop || pack - nest.units_in_sheet.divide(pack) * units != column) continue;
    const Subtotals found = take_item(g, data, item);
    UNROLL for (int i = 0; i < LANES; i++) {
      Totals more = totals[i];
      more.take(found);
      totals[i] = item % LANES == i ? more : totals[i];
    }
  }
  UNROLL for (int i = 0; i < LANES; i++) join_team(totals[i], nest, seat);
  if (!seat.exists(nest) || seat.member) return;
  if (nest.parts == 1) return write_results(data, nest.starts, seat.unit * LANES, totals);
  UNROLL for (int i = 0; i < LANES; i++) {
    const Index place = origin + i < start ? origin + i + period - start : origin + i - start;
    const Index round = nest.width.divide(place), result = sheet * width + place - round * width;
    const Index part = round * Index(nest.teams_in_unit.value) + seat.part;
    parts[result * Index(nest.parts) + part] = totals[i];
  }
}

// A line has PACKS items, so a thread's packs are LANES whole lines. Those are a unit, and later
// threads take the lines that are left, one each.
INLINE void short_lines(const Geometry& g, const Operands& data, const Nest& nest) {
  constexpr int COUNT = PACKS;
  const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x, units = nest.units;
  if (thread < units) {
    Place at[COUNT];
    bool live[COUNT];
    EACH at[p] = g.locate((thread * COUNT + p) * LANES), live[p] = true;
    const auto results = store<LANES>(g, data, at, live);
    Subtotals totals[LANES];
    UNROLL for (int item = 0; item < COUNT * LANES; item++) {
      const Subtotals found = Subtotals::of_item(results, item / LANES, item % LANES);
      if (item % COUNT) totals[item / COUNT].take(found);
      else totals[item / COUNT] = found;
    }
    write_results(data, nest.starts, thread * LANES, totals);
  } else if (const Index line = units * (LANES - 1) + thread; line < Index(nest.width.value)) {
    Subtotals totals = Subtotals::of_nothing();
    ROLLED for (int i = 0; i < COUNT; i++) totals.take(take_item(g, data, line * COUNT + i));
    write_results<1, true>(data, nest.starts, line, {totals});
  }
}

// A unit is a result.
INLINE void join_parts(const Operands& data, const Nest& nest, const Totals* parts) {
  const Seat seat(nest);
  const Index count = seat.exists(nest) ? nest.parts : 0;
  Totals totals = Totals::of_nothing();
  ROLLED for (Index part = seat.first_turn; part < count; part += seat.step)
    totals.take(parts[seat.unit * count + part]);
  join_team(totals, nest, seat);
  if (count && !seat.member) write_results<1, false>(data, nest.starts, seat.unit, {totals});
}

KERNEL cuwhere_reduce(PARAMETERS, Totals* parts, const Nest nest) {
  const Operands data = OPERANDS;
  if (WALK != SHORT_LINES && nest.joins) return join_parts(data, nest, parts);
  open_counts();
  if constexpr (ALONG) along_lines(g, data, nest, parts);
  else if constexpr (WALK == ACROSS_COLUMNS) across_columns(g, data, nest, parts);
  else short_lines(g, data, nest);
  close_counts(data);
}
