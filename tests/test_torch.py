import itertools

import pytest

torch = pytest.importorskip("torch")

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
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    torch.manual_seed(0)
    return request.param


def random(place, shape, dtype="float32", **keywords):
    values = torch.rand(shape, dtype=torch.float64, device=place) * 1e6
    values = values if "float" in dtype or "complex" in dtype else values.long() % 100_003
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
def test_gradients(place, pair):
    c, (first, second) = condition(place), pair.split()
    leaves = random(place, (3, 40, 1), first, grad=True), random(place, 50, second, grad=True)
    expected = torch.where(c, *leaves)
    weights = torch.randint(9, expected.shape, device=place).to(expected.dtype)
    assert_same(*(torch.autograd.grad(r, leaves, weights) for r in (where(c, *leaves), expected)))


def test_second_derivatives(place):
    c, x = condition(place, 6), torch.randn(6, dtype=torch.float64, device=place)
    assert torch.autograd.gradgradcheck(lambda x: where(c, x * x, 1.0), x.requires_grad_())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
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


def test_a_real_tensor_beside_a_complex_scalar_gets_a_real_gradient(place):
    c, x = condition(place), random(place, (40, 50), grad=True)
    assert_same(*(torch.autograd.grad(f(c, x, 1j).abs().sum(), x) for f in (where, torch.where)))


def test_forward_mode_and_function_transforms(place):
    c, x, dual = condition(place), random(place, (40, 50)), torch.autograd.forward_ad
    assert_same(torch.func.jvp(lambda x: where(c, x, 0), (x,), (x,))[1], x * c)
    assert_same(torch.func.grad(lambda x: where(c, x, 0).sum())(x), c.float())
    with dual.dual_level():
        assert_same(dual.unpack_dual(where(c, dual.make_dual(x, x), 0)).tangent, x * c)


def test_tensors_stay_resizable(place):
    c, x = condition(place), random(place, (40, 50))
    for tensor in (where(c, x, 0), c, x):
        assert tensor.resize_(9000).numel() == 9000
