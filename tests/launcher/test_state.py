"""What epochs() is given comes back as it was, or is refused at once. No launcher runs here."""

import collections
import itertools
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import ROOT, SANITIZED, TIMEOUT

sys.path.insert(0, str(ROOT / "python"))
from hpsweep._state.objects import Objects
from memory_checkpoint import reader, save

pytestmark = [
    pytest.mark.skipif(SANITIZED, reason="no C++ runs here"),
    pytest.mark.filterwarnings("ignore"),
]
Point = collections.namedtuple("Point", "x y")


class Holder:
    def __init__(self, value):
        self.value = value

    def state_dict(self):
        return {"held": self.value}

    def load_state_dict(self, state):
        self.value = state["held"]


def load(file, **given):
    Objects(given).load(reader([file]))


def round_trip(value, initial=None):
    restored = Holder(initial)
    load(save(Objects({"it": Holder(value)})), it=restored)
    return restored.value


def bits(tensor):
    plain = tensor.detach().resolve_conj().resolve_neg()
    return (
        torch.empty(plain.shape, dtype=plain.dtype)
        .copy_(plain)
        .flatten()
        .view(torch.uint8)
        .tolist()
    )


def describe(tensor):
    """All that tells one tensor from another."""
    facts = [type(tensor), tensor.dtype, tensor.shape, tensor.layout, tensor.requires_grad]
    if tensor.is_quantized:
        return [*facts, tensor.qscheme(), bits(tensor.int_repr()), bits(tensor.dequantize())]
    if tensor.is_sparse:
        return [
            *facts,
            tensor.is_coalesced(),
            bits(tensor._indices()),
            tensor._values().shape,
            bits(tensor._values()),
        ]
    if tensor.layout != torch.strided:
        return [*facts, tensor.values().shape, bits(tensor.values()), bits(tensor.to_dense())]
    return [*facts, bits(tensor)]


KINDS = {
    "plain": lambda it: it,
    "scalar": lambda it: it[0, 0, 0, 0],
    "empty": lambda it: it[:0],
    "offset": lambda it: it[1:],
    "strided": lambda it: it[:, ::2, :, 1:],
    "permuted": lambda it: it.permute(2, 0, 3, 1),
    "expanded": lambda it: it[:1].expand(3, -1, -1, -1),
    "conjugate": lambda it: it.conj(),
    "negative": lambda it: it.conj().imag,
    "parameter": lambda it: torch.nn.Parameter(it),
    "frozen": lambda it: torch.nn.Parameter(it, requires_grad=False),
    "leaf": lambda it: it.requires_grad_(),
    "coo": lambda it: it.to_sparse(),
    "hybrid": lambda it: it.to_sparse(2),
    "uncoalesced": lambda it: torch.sparse_coo_tensor([[2**40, 1, 1]], it[0, 0, 0, :3], (2**41,)),
    "csr": lambda it: it[0, 0].to_sparse_csr(),
    "csc": lambda it: it[0, 0].to_sparse_csc(),
    "bsr": lambda it: it[0, 0].to_sparse_bsr((2, 2)),
    "bsc": lambda it: it[0, 0].to_sparse_bsc((2, 1)),
}
QUANTIZED = {torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4}
DTYPES = sorted(
    {it for it in vars(torch).values() if isinstance(it, torch.dtype)} - QUANTIZED, key=str
)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tensor_of_any_dtype_comes_back_bit_for_bit(kind):
    tried = 0
    for seed, dtype in enumerate(DTYPES):
        generator = torch.Generator().manual_seed(seed)
        shape = (2, 3, 4, 4 * dtype.itemsize)
        noise = torch.randint(2 if dtype == torch.bool else 256, shape, generator=generator)
        try:
            tensor = KINDS[kind](noise.to(torch.uint8).view(dtype))
            before = describe(tensor)
        except (RuntimeError, TypeError):  # PyTorch has no such tensor.
            continue
        tried += 1
        assert describe(round_trip(tensor)) == before, dtype
    assert tried >= 3


@pytest.mark.parametrize("dtype", [torch.qint8, torch.quint8, torch.qint32])
def test_a_quantized_tensor_keeps_its_scales(dtype):
    values = torch.randn(2, 3, generator=torch.Generator().manual_seed(0))
    by_channel = (torch.tensor([0.1, 0.2, 0.3]), torch.tensor([1, 2, 3]), 1, dtype)
    for tensor in (
        torch.quantize_per_tensor(values, 0.1, 3, dtype),
        torch.quantize_per_channel(values, *by_channel),
    ):
        assert describe(round_trip(tensor)) == describe(tensor)


def test_the_memory_format_is_kept():
    tensor = torch.zeros(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert round_trip(tensor).stride() == tensor.stride()


@pytest.mark.parametrize(
    "dtype",
    [
        *"?bBhHiIlLefdFD",
        ">i4",
        ">f8",
        "S3",
        "U2",
        ">U2",
        "M8[ms]",
        "m8[D]",
        "V3",
        [("a", "i2"), ("b", ">f4", 2)],
    ],
    ids=str,
)
def test_a_numpy_array_of_any_dtype_comes_back_bit_for_bit(dtype):
    whole = (
        np.random.default_rng(0).integers(0, 2, 24).astype("u1").repeat(np.dtype(dtype).itemsize)
    )
    whole = (np.arange(24).astype(dtype) if "U" in str(dtype) else whole.view(dtype)).reshape(
        2, 3, 4
    )
    for array in whole, whole.T, whole[:, ::2], whole[:0], whole[0, 0, 0, ...], whole[1, 2, 3]:
        for back in round_trip(array), round_trip([array, None])[0]:
            assert (type(back), back.dtype, back.shape) == (type(array), array.dtype, array.shape)
            assert back.tobytes() == array.tobytes()
            assert not isinstance(back, np.ndarray) or back.flags.writeable


def test_other_arrays():
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return np.array([1.5, 2.5], np.float32)

    assert repr(round_trip(Wrapped())) == repr(np.asarray(Wrapped()))
    masked = np.ma.array([1, 2], mask=[True, False], fill_value=7)
    assert repr(round_trip(masked)) == repr(masked)


def random_value(generator, depth):
    leaves = [
        None,
        True,
        0,
        -(2**70),
        0.1,
        float("inf"),
        -0.0,
        1j,
        "",
        "a/b\0\udc80",
        b"\0",
        (1, b"k"),
    ]
    if depth == 0:
        return generator.choice(
            [*leaves, bytearray(b"x"), torch.float16, torch.Size([2]), [1.5, 2.0]]
        )
    items = [
        random_value(generator, generator.randrange(depth)) for _ in range(generator.randrange(4))
    ]
    keyed = dict(zip(generator.sample([*leaves, "0", ".", b"\1"], len(items)), items))
    return generator.choice([
        items, tuple(items), keyed, collections.OrderedDict(keyed), collections.defaultdict(list, keyed),
        collections.deque(items, 5), Point(items, keyed), collections.Counter("aab"), {3}, frozenset("a"),
    ])  # fmt: skip


def test_nested_values_keep_their_types():
    for seed in range(300):
        value = random_value(random.Random(seed), 3)
        assert repr(round_trip(value)) == repr(value), seed


def test_a_class_that_cannot_be_imported_is_taken_from_the_new_state():
    local = collections.namedtuple("Local", "count")
    assert type(round_trip(local(5), local(0))) is local
    back = round_trip(collections.defaultdict(lambda: 7, a=1), collections.defaultdict(lambda: 7))
    assert (back["a"], back["b"]) == (1, 7)


class Wrapper(torch.Tensor):
    """A subclass that has no memory of its own."""

    @classmethod
    def __torch_dispatch__(cls, *arguments):
        raise NotImplementedError


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.empty(2, device="meta"),
        lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
        lambda: torch.ones(2).to_mkldnn(),
        lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.quint4x2),
        lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (2,)),
        lambda: np.array([None]),
        lambda: [{"deep": print}],
    ],
)
def test_what_cannot_be_stored_is_refused_at_once_and_by_name(make):
    with pytest.raises(TypeError, match="cannot checkpoint it/held"):
        Objects({"it": Holder(make())})


def test_a_dict_is_restored_in_place():
    def begin():
        weight, shared = torch.nn.Parameter(torch.zeros(2)), np.zeros(2)
        nets = [torch.nn.Linear(1, 1)]
        return (
            weight,
            nets[0],
            {"weight": weight, "nets": nets, "now": shared, "best": shared, "log": [], "gone": 1},
        )

    weight, net, state = begin()
    objects = Objects({"state": state})
    weight.data += 1
    state.update(now=np.ones(2), step=3)
    state["log"].append(0.5)
    del state["gone"]
    new_weight, new_net, new = begin()
    log = new["log"]
    load(save(objects), state=new)
    assert list(new) == list(state)
    assert new["weight"] is new_weight and new["nets"][0] is new_net and new["log"] is log
    assert (new_weight.tolist(), new_net.bias.item(), log) == ([1, 1], net.bias.item(), [0.5])
    assert (new["now"].tolist(), new["best"].tolist(), new["step"]) == ([1, 1], [0, 0], 3)
    state["late"] = net
    with pytest.raises(TypeError, match=r"state\['late'\], a Linear"):
        objects.check()


def test_generators_go_on_where_they_were():
    def make(seed):
        return [
            random.Random(seed),
            np.random.default_rng(seed),
            torch.Generator().manual_seed(seed),
        ]

    def draw(its):
        return its[0].random(), its[1].random(), torch.rand(1, generator=its[2]).item()

    old, new = make(1), make(2)
    load(save(Objects({"generators": old})), generators=new)
    assert draw(new) == draw(old)


@pytest.mark.parametrize("trained", [False, True])
def test_lazy_layers(trained):
    old, new = (
        torch.nn.Sequential(torch.nn.LazyLinear(2), torch.nn.LazyBatchNorm1d()) for _ in "ab"
    )
    objects = Objects({"model": old})
    if trained:
        old(torch.randn(4, 3))
    load(save(objects), model=new)
    assert new[0].has_uninitialized_params() != trained
    if trained:
        torch.testing.assert_close(new.state_dict(), old.state_dict(), rtol=0, atol=0)


def test_weights_move_between_compiled_and_uncompiled_submodules():
    def make(compiled):
        layers = [torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)]
        return torch.nn.Sequential(
            *(torch.compile(it, backend="eager") if compiled else it for it in layers)
        )

    for old, new in itertools.product((False, True), repeat=2):
        old, new = make(old), make(new)
        file = save(Objects({"model": old}))
        load(file, model=new)
        assert "model/0.weight" in file
        assert torch.equal(new[0].weight, old[0].weight)


@pytest.mark.parametrize(("first", "expected"), [(1.0, 0.5), (4.0, 2.0)])
def test_a_learning_rate_that_is_a_tensor_stays_that_tensor(first, expected):
    def make(rate):
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], rate)
        return {
            "optimizer": optimizer,
            "decay": torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5),
        }

    old, new = make(torch.tensor(1.0)), make(rate := torch.tensor(first))
    objects = Objects(old)
    old["decay"].step()
    load(save(objects), **new)
    assert new["optimizer"].param_groups[0]["lr"] is rate
    assert rate.item() == expected
    new["decay"].step()
    assert rate.item() == expected / 2


def test_a_tensor_returns_to_its_device():
    """The meta device stands in for a GPU, since it is the only other one that there always is."""
    file = save(Objects({"state": {"weight": torch.ones(2), "count": torch.ones(2)}}))
    (piece,) = file["structure"]
    structure = piece.data.replace(b'"device": "cpu"', b'"device": "meta"', 1)
    file["structure"] = [piece._replace(data=structure)]
    load(file, state=(state := {}))
    assert [it.device.type for it in state.values()] == ["meta", "cpu"]


JAX = """
import flax, jax, jax.numpy as jnp, numpy as np, optax
from flax import nnx
from flax.training.train_state import TrainState
from test_state import Objects, load, round_trip, save

def same(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b), (a, b)
    for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b)):
        assert (type(x), jax.typeof(x), repr(x)) == (type(y), jax.typeof(y), repr(y)), (x, y)

for name in "bool int4 uint8 int32 uint32 float8_e4m3fn float8_e5m2 bfloat16 float16 float32 complex64".split():
    array = jnp.asarray(np.arange(6).reshape(2, 3).astype(jnp.dtype(name)))
    for value in array, array[0, 1], array[:0]:
        same(round_trip(value), value)
    assert round_trip(np.asarray(array)).dtype == array.dtype
for value in jnp.asarray(2.5), jnp.full(3, 1), jax.random.split(jax.random.key(1)), jax.random.key(1, impl="rbg"):
    same(round_trip(value), value)

mesh = jax.sharding.Mesh(jax.devices(), "x")
sharded = jax.device_put(jnp.arange(4), jax.NamedSharding(mesh, jax.P("x")))
back = round_trip(sharded, sharded * 0)
assert len(back.devices()) == 2 and back.sharding == sharded.sharding and (back == sharded).all()

adam = optax.inject_hyperparams(optax.adam)
def begin(tx):
    return {"train": TrainState.create(apply_fn=abs, params=flax.core.freeze({"w": jnp.ones(2)}), tx=tx), "best": None}
old, new, mutated = begin(tx := adam(0.5)), begin(tx), begin(adam(0.25))
objects = Objects({"state": old})
old["best"] = old["train"] = jax.jit(lambda it: it.apply_gradients(grads=it.params))(old["train"])
load(save(objects), state=new)
same(new, old)
load(save(objects), state=mutated)
assert mutated["train"].opt_state.hyperparams["learning_rate"] == 0.25
same(mutated["train"].params, old["train"].params)

def make(seed):
    rngs = nnx.Rngs(seed)
    model = nnx.Sequential(nnx.Linear(2, 2, rngs=rngs), nnx.BatchNorm(2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))
    return {"model": model, "optimizer": nnx.Optimizer(model, tx, wrt=nnx.Param)}
def step(model, optimizer):
    optimizer.update(model, nnx.grad(lambda it: it(jnp.eye(2)).var())(model))
old, new = make(0), make(1)
objects = Objects(old)
step(**old)
load(save(objects), **new)
step(**old), step(**new)
same(*(nnx.to_pure_dict(nnx.state(it["model"])) for it in (old, new)))
"""


def test_jax_arrays_and_flax_trees(frameworks, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    command = [frameworks, "-c", JAX]
    done = subprocess.run(
        command, cwd=ROOT / "tests/launcher", capture_output=True, text=True, timeout=3 * TIMEOUT
    )
    assert done.returncode == 0, done.stderr
