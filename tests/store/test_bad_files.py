"""A bad file is a ValueError. One that does load is a model that is safe to use."""

import copy
import os
import pickle
import random
import warnings

import numpy as np
import pytest
from store.naive_format import pack, seal, unpack
from store.samples import FOLDER, SAVED_FILES, answers, file_id

import nearwood as nw

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
STRANGE = [None, True, -1, 0, 1, 2, 3, 2**31, 2**63, -(2**70), 0.5, 1e308, "", "x", "gower", "precomputed"]
STRANGE += [
    [],
    {},
    [[]],
    [0],
    {"$array": 0},
    {"$tuple": []},
    {"$value": {"float": "nan"}},
    {"$objects": [[1], [[]]]},
]


def sample(name="cart", version=1):
    return (FOLDER.with_name(f"version{version}") / f"{name}.nearwood").read_bytes()


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        (tmp_path / "model").write_bytes(data)
        return nw.load(tmp_path / "model")

    return load_bytes


@pytest.mark.parametrize("version", [1, 2])
def test_the_documented_layout_is_enough_to_write_a_file(version, load):
    assert answers("cart", load(pack(*unpack(sample()), version=version))) == answers("cart", load(sample()))


def test_the_documented_layout_is_enough_to_read_a_file(load, tmp_path):
    nw.save(load(sample()), tmp_path / "saved")
    data = (tmp_path / "saved").read_bytes()
    assert data[8] == 2
    assert answers("cart", load(pack(*unpack(data)))) == answers("cart", load(sample()))


@pytest.mark.parametrize("version", [1, 2])
def test_every_truncation_and_every_changed_byte(version, load):
    data = pack(*unpack(sample("radius")), version=version)
    for at in [*range(64), *range(64, len(data), 7)]:
        for bad in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]):
            with pytest.raises(ValueError, match="Cannot load"):
                load(bad)


def test_errors_name_the_cause(load):
    model, arrays = unpack(sample())

    def listing(dtype, shape):
        return pack(model, [], [{"dtype": dtype, "shape": shape}])

    for data, message in [
        (pickle.dumps([]), "not a file written by nearwood.save"),
        (sample()[:-1], "truncated"),
        (sample() + b"\0", "too long"),
        (sample()[:-1] + b"\1", "checksum"),
        (seal(b"{}", version=3), "newer than 2. Upgrade"),
        (seal(b"{}", version=2), "not aligned"),
        (seal(b"[" * 100_000), "malformed"),
        (listing("<f8", [2**40, 2**40]), "do not add up"),
        (listing("<f8", [-1]), "impossible shape"),
        (listing("|O", [0]), "not allowed"),
        (listing("<U0", [2**40]), "not allowed"),
        (pack(model | {"estimator": "precompile"}, arrays), "no estimator called"),
        (pack(model | {"parameters": {"depth": 1}}, arrays), "no parameter 'depth'"),
        (pack(model | {"metadata": {"$splitter": ["os.system", {}]}}, arrays), "malformed"),
        (pack(model | {"metadata": {"$array": 0}}, arrays), "malformed"),
        (pack(model, [*arrays, np.array([2**31], "<u4").view("<U1")]), "not a character"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(data)


def test_a_cycle(load):
    model, arrays = unpack(sample())
    first_child = arrays[model["state"]["nodes"]["first_child"]["$array"]]
    first_child[np.flatnonzero(first_child > 0)[-1]] = 0
    with pytest.raises(ValueError, match="before its parent"):
        load(pack(model, arrays))


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("n_children", lambda array: array + 2 * (np.arange(len(array)) == 0).astype("u1"), "do not add up"),
        ("n_children", lambda array: array[::-1], "before its parent"),
        ("n_children", lambda array: array.astype("u4"), "not an array of int32"),
        ("feature", lambda array: array + 5, "column is out of range"),
        ("threshold", lambda array: array[1:], "wrong shape"),
        ("missing_branch", lambda array: array + 2, "branch is out of range"),
        ("n_routes", lambda array: array + 1, "do not add up"),
        ("route_code", lambda array: array + 4, "code is out of range"),
        ("route_branch", lambda array: array + 2, "branch is out of range"),
        ("weight", lambda array: np.full(len(array), 1e308), "more rows or weight"),
        ("row", lambda array: array + 1, "shares are out of range"),
        ("offsets", lambda array: array + 1, "do not add up"),
        ("position", lambda array: array + 1, "does not exist"),
        ("position", lambda array: array - 1, "does not exist"),
        ("share", lambda array: array * np.nan, "between 0 and 1"),
    ],
)
def test_every_index_of_a_compact_tree_is_checked(field, change, message, load):
    model, arrays = unpack(sample("extra_tree", version=2))
    nodes = model["state"]["nodes"]
    at = (nodes | nodes["value"])[field]["$array"]
    arrays[at] = change(arrays[at])
    with pytest.raises(ValueError, match=message):
        load(pack(model, arrays))


def places(value):
    """Every (container, key) in a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutate(model, arrays, draw):
    if draw.random() < 0.4:
        container, key = draw.choice(list(places(model)))
        container[key] = copy.deepcopy(draw.choice(STRANGE))
        if draw.random() < 0.15:
            del container[key]
        return
    at = draw.randrange(len(arrays))
    array = arrays[at]
    if array.size and array.dtype.kind in "iuf" and draw.random() < 0.7:
        extremes = (
            [np.nan, np.inf, -np.inf, 1e308, 5e-324]
            if array.dtype.kind == "f"
            else [2**31 - 1, -(2**31), 2**62]
        )
        cell = draw.randrange(array.size)
        value = draw.choice(
            [*extremes, -2, -1, 0, 1, array.size, array.flat[cell - 1], array.flat[cell].item() + 1]
        )
        array.flat[cell] = np.array(value).astype(array.dtype)
    elif array.ndim:
        changes = [
            array[:0],
            array[1:],
            array[::-1],
            array[..., :0],
            array[..., 1:],
            array[None],
            array.T,
            array.ravel(),
        ]
        changes += [
            np.concatenate([array, array]),
            np.zeros_like(array),
            np.zeros(array.shape, draw.choice("?BiqfdSU")),
        ]
        arrays[at] = draw.choice(changes).copy()


@pytest.mark.parametrize("saved", SAVED_FILES, ids=file_id)
def test_fuzzed_contents_with_a_right_checksum(saved, load):
    name, refused = saved.stem, 0
    for seed in range(ROUNDS):
        draw, (model, arrays) = random.Random(f"{name} {seed}"), unpack(saved.read_bytes())
        with warnings.catch_warnings(action="ignore"):
            for _ in range(draw.choice([1, 1, 1, 2])):
                mutate(model, arrays, draw)
            try:
                loaded = load(pack(model, arrays))
            except ValueError:
                refused += 1
                continue
            try:
                found = answers(name, loaded)
            except ValueError:  # Such as a renamed column, or more neighbours than rows
                continue
            if hasattr(loaded, "tree_"):
                assert not loaded.tree_.n_children[found["apply"]].any()
                assert nw.export_text(loaded) and nw.export_rules(loaded) and nw.export_svg(loaded)
            elif hasattr(loaded, "estimators_"):
                for member, leaves in zip(loaded.estimators_, np.transpose(found["apply"]), strict=True):
                    assert not member.tree_.n_children[leaves].any()
            elif "kneighbors" in found:
                assert (
                    0
                    <= np.min(found["kneighbors"][1])
                    <= np.max(found["kneighbors"][1])
                    < loaded.n_samples_fit_
                )
    assert ROUNDS / 4 < refused < ROUNDS
