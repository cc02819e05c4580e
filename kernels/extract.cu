// RawKernel "extract": evaluates the tape at each mark, and nowhere else.

KERNEL cuwhere_extract(INPUTS, const u32* marks, const i64* ranks, char* out0) {
  constexpr int COUNT = PACKS, SIZE = sizeof(Result0);  // a lane's loads for COUNT marks overlap
  const Operands data = OPERANDS;
  each_mark<COUNT>(marks, ranks, (g.count + SPAN - 1) / SPAN, [&](const Marks<COUNT>& some) {
    Place at[COUNT];
    EACH at[p] = g.locate(some.item[p]);
    const auto results = evaluate<1, COUNT>(g, data, at, some.live);
    char* const to = out0 + some.base * SIZE;
    EACH if (some.live[p]) results.value0[p].store<SIZE>(to + u64(some.rank[p]) * SIZE);
  });
}
