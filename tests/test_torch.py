import contextlib
import inspect
import itertools
import os
import re
import typing
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from processes import run

import cuwhere

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.symbolic_shapes import ShapeEnv  # noqa: E402

from cuwhere.torch import _layout as _torch_layout  # noqa: E402
from cuwhere.torch import _op as _torch_op  # noqa: E402
from cuwhere.torch import where  # noqa: E402

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def place(request):
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("PyTorch sees no GPU")
        request.getfixturevalue("device")  # which watches the launches
    torch.manual_seed(0)
    return request.param


def random(place, shape, dtype="float32", **keywords):
    values = torch.rand(shape, dtype=torch.float64, device=place) * 1e6
    if dtype == "bool":
        values = values < 5e5
    elif dtype == "float16":
        values /= 16  # or nearly all would be infinite
    elif "int" in dtype:
        values = values.long() % 100_003
    return values.to(getattr(torch, dtype)).requires_grad_(keywords.get("grad", False))


def condition(place, shape=(40, 50)):
    return torch.rand(shape, device=place) < 0.5


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_every_dtype_pair(place, launches):
    c = condition(place)
    for first, second in itertools.combinations_with_replacement(DTYPES, 2):
        x = random(place, (50, 40), first).T
        for y in (random(place, 50, second), random(place, (), second)):
            if torch.result_type(x, y) != torch.complex32:
                launches.clear()
                assert_same(where(c, x, y), torch.where(c, x, y))
                assert launches == [place]


@pytest.mark.parametrize("scalar", [True, 3, -1, 300, 0.1, -1e9, float("-inf"), 1e300])
@pytest.mark.kernels
def test_scalars(place, scalar):
    c = condition(place)
    for other in [*(random(place, shape, d) for d in DTYPES for shape in (50, ())), 2, 2.5]:
        try:
            expected = torch.where(
                c.cpu(), scalar, other.cpu() if torch.is_tensor(other) else other
            )
        except RuntimeError:
            with pytest.raises(RuntimeError, match="overflow"):
                where(c, scalar, other)
        else:
            assert_same(where(c, scalar, other).cpu(), expected)


@pytest.mark.kernels
def test_views_and_memory_formats(place):
    x = torch.randn(2, 3, 8, 8, dtype=torch.complex64, device=place)
    x = x.contiguous(memory_format=torch.channels_last)
    c = condition(place, (8, 8))
    for branch in (x, x.conj(), x.conj().imag, x[:1].expand(2, -1, -1, -1), x[:0]):
        assert_same(where(c, branch, 0), torch.where(c, branch, 0))
    assert where(c, x, 0).stride() == x.stride()


def test_errors(place):
    x = random(place, 5)
    with pytest.raises(RuntimeError, match="boolean"):
        where(x, x, x)
    with pytest.raises(RuntimeError, match="size"):
        where(x > 0, x, x[:3])


@pytest.mark.parametrize("pair", ["float32 float32", "bfloat16 float32", "complex128 complex64"])
@pytest.mark.kernels
def test_gradients(place, pair):
    c, (first, second) = condition(place), pair.split()
    leaves = random(place, (3, 40, 1), first, grad=True), random(place, 50, second, grad=True)
    expected = torch.where(c, *leaves)
    weights = torch.randint(9, expected.shape, device=place).to(expected.dtype)
    assert_same(*(torch.autograd.grad(r, leaves, weights) for r in (where(c, *leaves), expected)))


@pytest.mark.kernels
def test_second_derivatives(place):
    c, x = condition(place, 6), torch.randn(6, dtype=torch.float64, device=place)
    assert torch.autograd.gradgradcheck(lambda x: where(c, x * x, 1.0), x.requires_grad_())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.kernels
def test_opcheck(place, dtype):
    x = torch.randn(50, 40, device=place).to(getattr(torch, dtype)).T.requires_grad_()
    for operands in [(condition(place, 50), x, x[0, 0].detach()), (condition(place), x[0], x)]:
        operands = [t.detach().requires_grad_(t.requires_grad) for t in operands]
        assert set(torch.library.opcheck(torch.ops.cuwhere.where, operands).values()) == {"SUCCESS"}


def test_compile(place, launches):
    def attend(where, c, scores):
        return where(c, scores * 2, float("-inf")).softmax(-1)

    compiled = torch.compile(attend, fullgraph=True, backend="aot_eager")
    for size in (8, 9, 10):
        c = torch.ones(size, size, dtype=torch.bool, device=place).tril()
        scores = torch.randn(3, size, size, device=place, requires_grad=True)
        launches.clear()
        results = compiled(where, c, scores), attend(torch.where, c, scores)
        assert_same(*results)
        assert_same(*(torch.autograd.grad(r[..., 0].sum(), scores) for r in results))
        assert launches == [place] * 2


@pytest.mark.kernels
def test_a_real_tensor_beside_a_complex_scalar_gets_a_real_gradient(place):
    c, x = condition(place), random(place, (40, 50), grad=True)
    assert_same(*(torch.autograd.grad(f(c, x, 1j).abs().sum(), x) for f in (where, torch.where)))


def test_forward_mode_and_function_transforms(place):
    c, x, dual = condition(place), random(place, (40, 50)), torch.autograd.forward_ad
    assert_same(torch.func.jvp(lambda x: where(c, x, 0), (x,), (x,))[1], x * c)
    assert_same(torch.func.grad(lambda x: where(c, x, 0).sum())(x), c.float())
    with dual.dual_level():
        assert_same(dual.unpack_dual(where(c, dual.make_dual(x, x), 0)).tangent, x * c)


@pytest.mark.kernels
def test_tensors_stay_resizable(place):
    c, x = condition(place), random(place, (40, 50))
    for tensor in (where(c, x, 0), c, x):
        assert tensor.resize_(9000).numel() == 9000


def awkward(rng, place, shape, dtype):
    """A permuted, sliced or expanded tensor of this shape."""
    held = [1 if rng.random() < 0.15 else extent for extent in shape]
    steps = [rng.choice([1, 1, 1, 1, 2]) for _ in shape]
    axes = rng.sample(range(len(shape)), len(shape))
    if rng.random() < 0.4:
        axes = [0, 2, 3, 1] if len(shape) == 4 else sorted(axes)
    base = random(place, [held[axis] * steps[axis] for axis in axes], "int32") % 2
    base = base.to(getattr(torch, dtype)).permute([axes.index(a) for a in range(len(shape))])
    return base[tuple(slice(None, None, step) for step in steps)].expand(shape)


def awkward_operands(seed, place):
    rng = Random(seed)
    shape = [
        rng.choice([1, 1, 2, 2, 3, 5] * 4 + [0]) for _ in range(rng.choice([0, 1, 2, 3, 4, 4, 5]))
    ]
    dtypes = [rng.choice(["bool"] * 5 + ["uint8"]), *rng.choices(["float32"] * 3 + ["int8"], k=2)]
    if rng.random() < 0.3:  # operands of one layout, for which torch has separate rules
        return [awkward(Random(seed), place, shape, dtype) for dtype in dtypes]

    def part():
        kept = shape[rng.randint(0, len(shape)) :]
        return shape if rng.random() < 0.6 else [n if rng.random() < 0.7 else 1 for n in kept]

    return [awkward(rng, place, part(), dtype) for dtype in dtypes]


@pytest.mark.filterwarnings("ignore:where received a uint8")
@pytest.mark.kernels
def test_strides_are_torchs(place):
    for seed in range(1500):
        c, x, y = awkward_operands(seed, place)
        for operands in [(c, x, y), (c, x, 0.5)][: 1 + (seed % 4 == 0)]:
            actual, expected = where(*operands), torch.where(*operands)
            assert actual.stride() == expected.stride(), seed
            assert torch.equal(actual, expected), seed


@pytest.mark.filterwarnings("ignore:where received a uint8")
@pytest.mark.parametrize(("symbolic", "count"), [(False, 600), (True, 60)])
def test_traced_strides_are_torchs(place, symbolic, count):
    for seed in range(count):
        operands = awkward_operands(seed, place)
        mode = FakeTensorMode(shape_env=ShapeEnv())
        fakes = [mode.from_tensor(t, static_shapes=not symbolic) for t in operands]
        with mode:
            fake = torch.ops.cuwhere.where(*fakes)
        expected = torch.where(*operands)
        assert [*map(int, fake.shape + fake.stride())] == [*expected.shape, *expected.stride()], (
            seed
        )


@pytest.mark.kernels
def test_channels_last_under_an_expanded_mask(place):
    x = random(place, (2, 3, 8, 8)).contiguous(memory_format=torch.channels_last)
    c = condition(place, (2, 1, 8, 8)).expand(x.shape)
    assert where(c, x, 0).stride() == torch.where(c, x, 0).stride() == x.stride()


@pytest.mark.kernels
def test_conjugate_views_have_torchs_strides(place):
    z = random(place, (6, 1, 4), "complex64").permute(2, 1, 0).expand(4, 5, 6)
    c, y = condition(place, ()), random(place, (6, 5, 4)).permute(2, 1, 0)
    for x in (z.conj(), z.conj().imag):
        assert where(c, x, y).stride() == torch.where(c, x, y).stride()


@pytest.mark.parametrize("min_size", [0, 32768])
def test_every_form_of_call(place, launches, min_size):
    c, x, y = condition(place), random(place, (40, 50)), random(place, 50)
    served = [
        lambda f: f(condition=c, input=x, other=y),
        lambda f: f(c, x, other=2),
        lambda f: f(c, self=2, other=y),
        lambda f: f(c, x, np.float32(2)),
        lambda f: f(c, torch.nn.Parameter(x), y),
        lambda f: f(c, x, y, out=None),
        lambda f: f(c, x, y, out=torch.empty_like(x)),
    ]
    others = [lambda f: f(c), lambda f: f(condition=x), lambda f: f(c, x=x, x2=y)]
    with cuwhere.options(min_size=min_size):
        for call in served + others:
            assert_same(call(where), call(torch.where))
        assert launches == ([] if min_size else [place] * len(served))
        assert_same(where(c, input=2, other=y), torch.where(c, 2, y))


def outcome(call, function):
    try:
        return call(function)
    except (TypeError, RuntimeError) as error:
        return type(error)


def test_bad_calls_raise_as_torch_does(place):
    c, x = condition(place, 6), random(place, 6)
    shared = random(place, 7)
    with torch.inference_mode():
        frozen = x.clone()
    for call in [
        lambda f: f(c, x),
        lambda f: f(c, other=x),
        lambda f: f(c, None, None),
        lambda f: f(c, x, "0"),
        lambda f: f(True, x, x),
        lambda f: f(c, x, x, self=1),
        lambda f: f(c, x, x, dtype=x.dtype),
        lambda f: f(c, out=x),
        lambda f: f(c, x, 0, out=x),
        lambda f: f(c, x, x, out=[]),
        lambda f: f(x, x, x, out=x),
        lambda f: f(c, x, x[:4], out=x),
        lambda f: f(c, x, x, out=x.double()),
        lambda f: f(c, x, x, out=shared[:1].expand(6)),
        lambda f: f(c, x, shared[1:], out=shared[:-1]),
        lambda f: f(c, x, x.clone().requires_grad_(), out=x),
        lambda f: f(c, x, x, out=x.clone().requires_grad_()),
        lambda f: f(c, x, x, out=frozen),
        lambda f: f(c, x, x.to_sparse()),
    ]:
        assert outcome(call, where) is outcome(call, torch.where)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_out(place, launches, dtype):
    c, x, y = condition(place), random(place, (40, 50), dtype), random(place, 50, dtype)
    expected = torch.where(c, x, y)
    for out in (x.new_empty(0), x.new_empty(40, 100)[:, ::2], torch.empty_like(x).conj()):
        assert where(c, x, y, out=out) is out
        assert_same(out, expected)
    launches.clear()
    for out in (x.new_empty(50, 40).T, x):
        strides = out.stride()
        assert where(c, x, y, out=out) is out and out.stride() == strides
        assert_same(out, expected)
    assert launches == [place] * 2


@pytest.mark.kernels
def test_autograd_sees_a_write_to_out(place):
    c, x, weights = condition(place, 6), random(place, 6), random(place, 6, grad=True)
    loss = (weights * x).sum()
    where(c, x, -x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_other_kinds_of_tensor_go_to_torch(launches):
    class Tagged(torch.Tensor):
        pass

    c, x = condition("cpu"), random("cpu", (40, 50))
    assert type(where(c, x.as_subclass(Tagged), 0)) is Tagged
    assert type(where(c.as_subclass(Tagged), x, x)) is Tagged
    assert where(c.to("meta"), x.to("meta"), 0).is_meta
    for layout in (torch.strided, torch.jagged):
        nested = torch.nested.nested_tensor([x[:3], x[3:9]], layout=layout)
        mask, zero = nested >= 5e5, torch.zeros(())
        assert_same(*(f(mask, zero, nested).unbind() for f in (where, torch.where)))
    assert launches == []


@pytest.mark.skipif(not os.path.exists("/sys/kernel/mm/transparent_hugepage"), reason="it has none")
def test_a_large_result_asks_for_huge_pages(monkeypatch):
    monkeypatch.delenv("NUMPY_MADVISE_HUGEPAGE", raising=False)
    result = where(torch.ones(1, dtype=torch.bool).expand(20_000_000), 1.0, 0.0)
    middle = result.data_ptr() + result.nbytes // 2
    with open("/proc/self/smaps") as file:
        regions = re.findall(r"^(\w+)-(\w+) .*?VmFlags:(.*?)$", file.read(), re.M | re.S)
    (flags,) = [flags for low, high, flags in regions if int(low, 16) <= middle < int(high, 16)]
    assert "hg" in flags.split()


def test_the_size_of_the_result_decides(launches):
    rows = _torch_op.HOST_FACTOR
    c, x = condition("cpu", (rows, 1)), random("cpu", 100)
    with cuwhere.options(min_size=100):
        for function in (where, torch.ops.cuwhere.where):
            launches.clear()
            assert_same(function(c[1:], x, -x), torch.where(c[1:], x, -x))
            assert launches == []
            assert_same(function(c, x, -x), torch.where(c, x, -x))
            assert launches == ["cpu"]


def test_small_calls_never_enter_the_op(monkeypatch):
    monkeypatch.delattr(_torch_op, "where")
    monkeypatch.delattr(_torch_op, "where_out")
    c, x = condition("cpu"), random("cpu", (40, 50))
    with cuwhere.options(min_size=32768):
        assert_same(where(c, x, 0), torch.where(c, x, 0))
        assert where(c, x, x, out=x) is x


@pytest.mark.parametrize("min_size", [0, 32768])
def test_every_form_compiles(place, min_size):
    def forms(where, c, x, out):
        where(c, x, -x, out=out)
        rows = x[c[:, 0]].T  # its size depends on data
        return out + 1, where(c, self=1, other=x), where(rows > 5e5, rows, 0), where(c)

    torch.compiler.reset()
    c, x = condition(place), random(place, (40, 50))
    compiled = torch.compile(forms, fullgraph=True, backend="aot_eager")
    with cuwhere.options(min_size=min_size):
        assert_same(compiled(where, c, x, x * 0), forms(torch.where, c, x, x * 0))


def test_one_dynamic_graph_serves_small_and_large(launches):
    class Masked(torch.nn.Module):
        def forward(self, x):
            return where(x > 5e5, x, 0)

    graphs, rows = [], torch.export.Dim("rows")
    backend = lambda graph, _: graphs.append(graph) or graph  # noqa: E731
    with cuwhere.options(min_size=100):
        example = (random("cpu", (3, 100)),)
        exported = torch.export.export(Masked(), example, dynamic_shapes=[{0: rows}]).module()
        compiled = torch.compile(Masked(), fullgraph=True, dynamic=True, backend=backend)
        for size, expected in [(3, []), (_torch_op.HOST_FACTOR, ["cpu"])]:
            x = random("cpu", (size, 100))
            assert_same(compiled(x), torch.where(x > 5e5, x, 0))
            assert launches == expected
            assert_same(exported(x), torch.where(x > 5e5, x, 0))
    assert len(graphs) == 1


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_jit_trace(place):
    c, x = condition(place), random(place, (40, 50))
    traced = torch.jit.trace(lambda c, x: where(c, x, 0.0), (c, x))
    assert_same(traced(~c[:9], x[:9]), torch.where(~c[:9], x[:9], 0.0))


def test_private_interfaces_are_in_one_place_and_have_not_moved():
    op, seen = _torch_layout, []
    source = inspect.getsource(op) + inspect.getsource(inspect.getmodule(where))
    for function in (op.is_transformed, op.holds, op.always_holds):
        source = source.replace(inspect.getsource(function), "")
    assert re.findall(r"\w\._[A-Za-z]\w*|\.experimental", source) == []

    torch.vmap(lambda x: seen.append(op.is_transformed()) or x)(torch.ones(2))
    with torch.autograd.forward_ad.dual_level():
        seen.append(op.is_transformed())
    assert [*seen, op.is_transformed()] == [True, True, False]

    mode = FakeTensorMode(shape_env=ShapeEnv())
    fake = mode.from_tensor(torch.ones(9), static_shapes=False)
    with mode:
        known, unknown = fake.shape[0], fake.nonzero().shape[0]
    assert op.always_holds(known >= 0) and not op.always_holds(known > 5)
    assert op.holds(known > 5) and not op.holds(unknown > 5) and not op.holds(unknown <= 5)


def test_overloads_name_real_types():
    results = [typing.get_type_hints(form)["return"] for form in typing.get_overloads(where)]
    assert results == [tuple[torch.Tensor, ...], *[torch.Tensor] * 3]


def as_tensor(array):
    """What the op reads of a CUDA tensor, over a CuPy array, for a PyTorch that sees no GPU."""
    return SimpleNamespace(
        is_cpu=False,
        device=torch.device("cuda", array.device.id),
        dtype=getattr(torch, array.dtype.name),
        itemsize=array.itemsize,
        shape=array.shape,
        stride=lambda: [stride // array.itemsize for stride in array.strides],
        data_ptr=lambda: array.data.ptr,
    )


def check_streams(index):
    import cudasim
    import cupy

    host = np.arange(60, dtype="f4").reshape(6, 10)
    with cupy.cuda.Device(index):
        c, x = cupy.asarray(host.T % 3 == 0), cupy.asarray(host).T
        default, mine, torchs = (
            cupy.cuda.get_current_stream(),
            cupy.cuda.Stream(),
            cupy.cuda.Stream(),
        )
    # torch's default stream, 0, is the legacy stream, whose unambiguous handle is 1.
    for handle, before, fails in itertools.product((0, torchs.ptr), (mine, default), (False, True)):
        with cupy.cuda.Device(index):
            out = cupy.empty((9, 9) if fails else (10, 6), "f4")
            before.use()
        current = {torch.device("cuda", index): SimpleNamespace(cuda_stream=handle)}
        with (
            pytest.MonkeyPatch.context() as patch,
            pytest.raises(ValueError) if fails else contextlib.nullcontext(),
            cudasim.record() as trace,
        ):
            patch.setattr(torch.cuda, "current_stream", current.get)
            _torch_op._select(as_tensor(c), as_tensor(x), torch.tensor(-1.0), as_tensor(out))
        assert cupy.cuda.get_current_stream(index) is before
        assert cupy.cuda.runtime.getDevice() == 0
        if not fails:
            assert [(run.device, run.stream) for run in trace.launches] == [(index, handle or 1)]
            assert not (trace.waits or trace.copies or trace.allocations)
            assert (out.get() == np.where(host.T % 3 == 0, host.T, -1)).all()


@pytest.mark.parametrize("per_thread", [0, 1])
def test_kernels_run_on_torchs_stream_and_cupys_is_kept(cudasim, per_thread):
    code = "import test_torch; test_torch.check_streams(0); test_torch.check_streams(1)"
    prelude = "import sys; sys.path[:0] = 'tests', 'tests/helpers'\n"
    run(code, prelude=prelude, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=per_thread)
