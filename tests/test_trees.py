import collections
import dataclasses
import enum
import gc
import pathlib
import threading
import weakref
from fractions import Fraction
from types import SimpleNamespace
from typing import Any, NamedTuple

import attrs
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opreg import ttnn
from opreg.trees import Reach, exact_key, leaves, map_leaves, register_leaf, snapshot


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass
class Box:
    held: Any


@dataclasses.dataclass(frozen=True, slots=True)
class Sealed:
    held: Any


@attrs.define
class Config:
    held: Any
    other: int = 0


@attrs.frozen(slots=False)
class FrozenConfig:
    held: Any


class Labelled(list):
    def __init__(self, label, items):
        super().__init__(items)
        self.label = label


class Level(enum.IntEnum):
    ONE = 1


class Plain:
    def __init__(self, held):
        self.held = held


class Agreeable(Plain):
    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


# A recipe is a scalar, or the name of a holder and the recipes of what it holds. Its `repr` says exactly what it makes.
HOLDERS = {
    "tuple": tuple,
    "list": list,
    "deque": collections.deque,
    "dict": lambda items: dict(enumerate(items)),
    "ordered": lambda items: collections.OrderedDict(enumerate(items)),
    "default": lambda items: collections.defaultdict(list, enumerate(items)),
    "pair": lambda items: Pair(items[:1], items[1:]),
    "labelled": lambda items: Labelled(items[-1:], items[:-1]),
    "namespace": lambda items: SimpleNamespace(held=items),
    "box": Box,
    "sealed": Sealed,
    "config": Config,
    "frozen": FrozenConfig,
}
SCALARS = [
    0,
    1,
    0.0,
    -0.0,
    1.0,
    True,
    False,
    None,
    "1",
    b"1",
    float("nan"),
    np.float32(1),
    np.int64(1),
    Level.ONE,
    list,
]
recipes = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: st.tuples(st.sampled_from(list(HOLDERS)), st.lists(inner, max_size=3)),
    max_leaves=8,
)
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def make(recipe, convert=lambda scalar: scalar):
    if type(recipe) is not tuple:
        return convert(recipe)
    return HOLDERS[recipe[0]]([make(each, convert) for each in recipe[1]])


def scalars(recipe):
    return [scalar for each in recipe[1] for scalar in scalars(each)] if type(recipe) is tuple else [recipe]


@seeded
@given(st.lists(recipes, min_size=2, max_size=6))
def test_keys_are_equal_exactly_when_values_are_made_alike(some):
    assert len({exact_key(make(each)) for each in some * 2}) == len(set(map(repr, some)))


@seeded
@given(recipes, st.sampled_from(SCALARS), st.sampled_from(SCALARS))
def test_a_change_of_scalar_at_any_depth_changes_the_key(recipe, old, new):
    changed = make(recipe, lambda scalar: new if scalar is old else scalar)
    is_same = old is new or not any(scalar is old for scalar in scalars(recipe))
    assert (exact_key(changed) == exact_key(make(recipe))) == is_same


@seeded
@given(recipes)
def test_leaves_are_found_in_order_and_replaced_in_place(recipe):
    tree = make(recipe, Plain)
    assert [repr(each.held) for each in leaves(Plain, tree)] == list(map(repr, scalars(recipe)))
    assert exact_key(map_leaves(Plain, lambda each: each.held, tree)) == exact_key(make(recipe))


@seeded
@given(recipes)
def test_later_changes_reach_neither_a_snapshot_nor_a_key(recipe):
    arrays = []
    tree = make(recipe, lambda _: arrays.append(np.zeros(1)) or [arrays[-1]])
    copy, key = snapshot(tree), exact_key(tree)
    for array in arrays:
        array += 1
    assert exact_key(copy) == key and (exact_key(tree) == key) == (not arrays)


def test_values_that_python_confuses_have_keys_of_their_own():
    def values():
        return [
            *SCALARS,
            *(1j, complex(-0.0, 1), Fraction(1), Fraction(1, 2), range(1), pathlib.Path("1"), np.dtype("f4")),
            *((list,), [], (bool, True), (1, 2), ttnn.Shape([1, 2]), ttnn.CoreCoord(1, 2), slice(1), slice(1.0)),
            *({1}, {1.0}, frozenset({1}), {1: 0}, {True: 0}, collections.deque(maxlen=1), collections.deque()),
            *(np.zeros(2, "f4"), np.zeros(2, "i4"), np.zeros((2, 1), "f4"), np.array([[1]], object)),
            *(torch.zeros(2), -torch.zeros(2), torch.zeros(2).bfloat16(), torch.zeros(2, device="meta")),
            *(torch.device("cpu"), Agreeable(1), Agreeable(1.0), "".join, [[1], 2], [[1, 2]]),
        ]

    assert len(set(map(exact_key, values() + values()))) == len(values())


def test_a_key_follows_a_change_to_the_shards_of_a_memory_config():
    config = ttnn.create_sharded_memory_config((64, 64), ttnn.CoreGrid(x=1, y=2), ttnn.ShardStrategy.HEIGHT)
    copy, key = snapshot(config), exact_key(config)
    config.shard_spec.shape = [64, 64]
    assert exact_key(config) != key == exact_key(copy) and copy.shard_spec.shape == [32, 64]


def test_what_cannot_be_seen_into_is_keyed_by_identity_and_kept_alive():
    class Hidden(Exception):
        def __eq__(self, other):
            return True

    hidden, lock = Hidden(), threading.Lock()
    key, alive = exact_key((hidden, lock)), weakref.ref(hidden)
    assert key == exact_key((hidden, lock)) != exact_key((Hidden(), lock))
    assert snapshot([hidden])[0] is hidden
    del hidden
    gc.collect()
    assert alive() is not None


def test_a_registered_leaf_is_its_own_key_and_is_not_copied():
    leaf = register_leaf(dataclasses.make_dataclass("Leaf", ["held"], unsafe_hash=True))(1)
    assert exact_key((leaf, 1))[0] is leaf and snapshot(leaf) is leaf


def test_a_copy_keeps_cycles_and_shared_parts():
    shared = [Plain(1)]
    parent = Box([shared, Sealed(shared)])
    parent.held.append(Config(parent))
    copy = snapshot(parent)
    assert copy.held[0] is copy.held[1].held is not shared and copy.held[2].held is copy
    assert exact_key(copy) == exact_key(parent) and leaves(Plain, parent) == shared


def test_a_dict_whose_keys_are_its_attributes_stays_one():
    class Dotted(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    copy = map_leaves(int, lambda each: each + 1, Dotted(a=1))
    copy["b"] = 5
    assert (type(copy), copy.a, copy.b) == (Dotted, 2, 5)


def test_a_tuple_that_is_defined_in_c_is_rebuilt():
    assert map_leaves(torch.Tensor, torch.Tensor.item, torch.tensor([3.0, 5.0]).max(0)).indices == 1


@pytest.mark.parametrize("reach", [Reach.CONTAINERS, Reach.FIELDS, Reach.RECORDS, Reach.OBJECTS])
def test_each_reach_takes_in_those_before_it(reach):
    box = Box(1)
    box.extra = 2
    assert leaves(int, [0, box, Plain(3)], reach) == list(range(reach + 1))
