"""TT-NN 0.71.2 wrote the files in `files/`, from the tensors that `made` describes.

Those in a folder inside it were written by opreg, at the commit that the folder is named for.
"""

import errno
import math
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opreg import CardLimitError, OpError, TensorSpec, ttnn
from opreg.tensor import Spread
from opreg.tensor.tensorbin import Header, read_header, write_header

FILES = Path(__file__).parent / "files"
NAMES = sorted(path.stem for path in FILES.glob("*.tensorbin"))
TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
on_a_mesh = pytest.mark.parametrize("mesh_device", [(2, 4)], indirect=True, ids=[""])


def make(shape, dtype, layout=TILE, **options):
    places = np.arange(math.prod(shape)).reshape(shape)
    values = places * 37 % 251
    floats = (values - 125) / 8 * 2.0 ** (places // 16 % 5 - 2)
    values = values - 100 * (dtype == "int32") if "int" in dtype else floats
    return ttnn.from_torch(values, getattr(ttnn, dtype), layout=layout, **options)


def sharded(kind, x, y, shape, orientation="ROW_MAJOR"):
    cores = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (x - 1, y - 1))])
    spec = ttnn.ShardSpec(cores, shape, ttnn.ShardOrientation[orientation])
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout[f"{kind}_SHARDED"], ttnn.BufferType.L1, spec)


def made(name, mesh):
    dtype, _, layout = name.rpartition("_")
    if dtype.upper() in ttnn.DataType.__members__:
        return make((2, 3, 5), dtype, ROWS) if layout == "rows" else make((18, 20 if "32" in dtype else 35), dtype)
    return {
        "scalar": lambda: make((), "bfloat16", ROWS),
        "vector_tile": lambda: make((5,), "uint8"),
        "batch_tile": lambda: make((2, 33, 3), "bfloat4_b"),
        "pad_value": lambda: make((2, 3), "bfloat8_b", pad_value=7.0),
        "padded": lambda: make((2, 3), "float32", ROWS).pad([4, 5], [0, 0], 7.0),
        "padded_3d": lambda: make((2, 2, 3), "float32", ROWS).pad([3, 4, 5], [0, 0, 0], 7.0),
        "tile_16x32": lambda: make((18, 35), "bfloat8_b", tile=ttnn.Tile([16, 32])),
        "tile_4x32": lambda: make((5, 35), "bfloat8_b", tile=ttnn.Tile([4, 32])),
        "tile_1x16": lambda: make((2, 20), "bfloat4_b", tile=ttnn.Tile([1, 16])),
        "tile_32x16": lambda: make((18, 20), "uint8", tile=ttnn.Tile([32, 16])),
        "tile_transposed": lambda: make((18, 35), "bfloat16", tile=ttnn.Tile([32, 32], True)),
        "l1": lambda: make((2, 3), "bfloat16", ROWS, memory_config=ttnn.L1_MEMORY_CONFIG),
        "height_tile": lambda: make((2, 40, 20), "uint8", memory_config=sharded("HEIGHT", 2, 1, [96, 32])),
        "width_tile": lambda: make((20, 70), "uint8", memory_config=sharded("WIDTH", 2, 1, [32, 64])),
        "block_tile": lambda: make((40, 70), "bfloat4_b", memory_config=sharded("BLOCK", 2, 3, [32, 32], "COL_MAJOR")),
        "height_rows": lambda: make((2, 3, 16), "bfloat16", ROWS, memory_config=sharded("HEIGHT", 2, 1, [4, 16])),
        "width_rows": lambda: make((3, 20), "bfloat16", ROWS, memory_config=sharded("WIDTH", 2, 1, [3, 16])),
        "block_rows": lambda: make((5, 20), "bfloat16", ROWS, memory_config=sharded("BLOCK", 2, 2, [4, 16])),
        "mesh_replicated": lambda: make((2, 3), "uint8", ROWS, mesh_mapper=ttnn.ReplicateTensorToMesh(mesh)),
        "mesh_sharded": lambda: make((3, 8), "uint8", ROWS, mesh_mapper=ttnn.ShardTensorToMesh(mesh, -1)),
        "mesh_partial": lambda: make((3, 4), "bfloat16", ROWS, mesh_mapper=ttnn.ShardTensorToMesh(mesh, 0)),
        "mesh_2d": lambda: make((4, 8), "bfloat8_b", mesh_mapper=ttnn.ShardTensor2dMesh(mesh, (2, 4), (0, None))),
    }[name]()


def parts(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return read_header(data[8:end]), data[end:]


def assert_same(got, want):
    assert (got.spec, got.tensor_topology()) == (want.spec, want.tensor_topology())
    for mine, theirs in zip(ttnn.get_device_tensors(got), ttnn.get_device_tensors(want), strict=True):
        np.testing.assert_array_equal(mine.to_numpy(), theirs.to_numpy(), strict=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weight.tensorbin"


@on_a_mesh
@pytest.mark.parametrize("name", [name for name in NAMES if name != "tile_transposed_bfloat8_b"])
def test_a_real_file_loads_and_is_written_with_the_same_header_and_bytes(name, mesh_device, path):
    real, tensor = FILES / f"{name}.tensorbin", made(name, mesh_device)
    assert_same(ttnn.load_tensor(real), tensor)
    ttnn.dump_tensor(path, tensor)
    assert parts(path) == parts(real)


@on_a_mesh
@pytest.mark.parametrize("stored", sorted(FILES.glob("*/*.tensorbin")), ids=lambda stored: stored.stem)
def test_a_file_that_an_earlier_release_wrote_still_loads(stored, mesh_device):
    assert_same(ttnn.load_tensor(stored), made(stored.stem, mesh_device))


@on_a_mesh
@pytest.mark.parametrize("name", ["block_tile", "mesh_2d", "mesh_partial", "l1"])
def test_a_file_loads_onto_a_mesh_and_is_written_from_it(name, mesh_device, path):
    loaded = ttnn.load_tensor(FILES / f"{name}.tensorbin", device=mesh_device)
    assert (loaded.spec, loaded.device()) == (made(name, mesh_device).spec, mesh_device)
    ttnn.dump_tensor(str(path), loaded)
    assert_same(ttnn.load_tensor(path), loaded)


def test_block_floats_in_transposed_tiles_share_exponents_down_columns(path):
    real = FILES / "tile_transposed_bfloat8_b.tensorbin"
    loaded, exact = ttnn.load_tensor(real), make((18, 35), "float32").to_numpy()
    np.testing.assert_array_equal(loaded.to_numpy(), ttnn.from_numpy(exact.T, ttnn.bfloat8_b).to_numpy().T)
    ttnn.dump_tensor(path, loaded)
    assert parts(path) == parts(real)


def test_a_file_for_another_mesh_is_refused(device):
    with pytest.raises(OpError, match=r"mesh of shape \[2, 4\], not over device 0"):
        ttnn.load_tensor(FILES / "mesh_sharded.tensorbin", device=device)


@given(st.lists(st.integers(0, 35), max_size=3), st.sampled_from(ttnn.DataType), st.booleans(), st.integers(0, 99))
def test_any_bit_pattern_survives_a_round_trip(tmp_path_factory, shape, dtype, tiled, seed):
    words = np.random.default_rng(seed).integers(0, 1 << 32, shape, np.uint32)
    layout = TILE if tiled or dtype.is_block_float else ROWS
    tensor = ttnn.from_torch(np.asarray(words).view(np.float32) if dtype.is_float else words, dtype, layout=layout)
    path = tmp_path_factory.getbasetemp() / "round.tensorbin"
    ttnn.dump_tensor(path, tensor)
    assert_same(ttnn.load_tensor(path), tensor)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    ttnn.dump_tensor(path, make((4,), "int32"))
    before = path.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OpError, match=r"cannot write .*weight\.tensorbin: No space left"):
        ttnn.dump_tensor(path, make((64,), "int32"))
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_dying_during_a_write_leaves_the_old_file(path):
    ttnn.dump_tensor(path, make((4,), "int32"))
    before = path.read_bytes()
    script = (
        "import os, sys, numpy; from opreg.ops.host import files; files.pack = lambda *_: os._exit(9); "
        "files.dump_tensor(sys.argv[1], files.from_torch(numpy.arange(9)))"
    )
    assert subprocess.run([sys.executable, "-c", script, path], cwd=Path(__file__).parents[3]).returncode == 9
    assert path.read_bytes() == before


def test_paths_are_checked(tmp_path):
    (tmp_path / "folder.tensorbin").mkdir()
    for name, message in [("a.bin", "must end in"), ("no.tensorbin", "not exist"), ("folder.tensorbin", "not a file")]:
        with pytest.raises(OpError, match=message):
            ttnn.load_tensor(tmp_path / name)
    with pytest.raises(OpError, match="cannot write"):
        ttnn.dump_tensor(tmp_path / "absent" / "a.tensorbin", make((4,), "int32"))


def test_a_file_cut_anywhere_is_refused_by_name(path):
    data = (FILES / "int32_rows.tensorbin").read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(OpError, match=r"cannot load .*weight\.tensorbin: it"):
            ttnn.load_tensor(path)


@pytest.mark.parametrize(
    "data", [b"PK\x03\x04" + bytes(99), b"\x93NUMPY" + b" " * 99, b"\x10" + bytes(7) + b'{"a": {"b": 1}} ', bytes(99)]
)
def test_a_foreign_file_is_refused_by_name(path, data):
    path.write_bytes(data)
    with pytest.raises(OpError, match=r"cannot load .*weight\.tensorbin"):
        ttnn.load_tensor(path)


@pytest.mark.parametrize(
    ("extents", "message"),
    [
        ([(0, 1 << 30), (1 << 30, 1 << 30)], "it is cut"),
        ([(0, 8), (8, 8)], "gives a shard 8 bytes"),
        ([(0, 1 << 30), (4, 1 << 30)], "overlap"),
    ],
)
def test_a_header_that_claims_too_much_is_refused_before_any_large_allocation(path, extents, message):
    spec = TensorSpec([1 << 14, 1 << 14], ttnn.float32, ROWS)
    header = write_header(Header(spec, Spread.replicated(ttnn.MeshShape(1, 2)), extents))
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(16))
    tracemalloc.start()
    try:
        with pytest.raises(OpError, match=message):
            ttnn.load_tensor(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@settings(max_examples=400)
@given(
    st.sampled_from(NAMES),
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from([0, 1, 4, 127, 255]) | st.integers(0, 255)), max_size=4),
)
def test_a_damaged_header_gives_a_usable_tensor_or_a_refusal(tmp_path_factory, name, edits):
    data = bytearray((FILES / f"{name}.tensorbin").read_bytes())
    end = 8 + int.from_bytes(data[:8], "little")
    for place, byte in edits:
        data[place % end] = byte
    path = tmp_path_factory.getbasetemp() / "fuzz.tensorbin"
    path.write_bytes(data)
    try:
        tensor = ttnn.load_tensor(path)
    except OpError as error:
        assert "fuzz.tensorbin" in str(error)
    else:
        assert {part.to_numpy().shape for part in ttnn.get_device_tensors(tensor)} == {tuple(tensor.shape)}


def test_as_tensor_names_its_cache_as_ttnn_does(tmp_path):
    values = np.ones((2, 3), np.float32)
    ttnn.as_tensor(values, cache_file_name=tmp_path / "new" / "x")
    ttnn.as_tensor(values, ttnn.bfloat16, layout=None, cache_file_name=tmp_path / "new" / "y.z")
    ttnn.as_tensor(values, ttnn.bfloat8_b, layout=TILE, cache_file_name=f"{tmp_path}/new/w")
    assert sorted(os.listdir(tmp_path / "new")) == [
        "w_dtype_BFLOAT8_B_layout_TILE.tensorbin",
        "x_dtype_None_layout_ROW_MAJOR.tensorbin",
        "y.z_dtype_BFLOAT16_layout_None.tensorbin",
    ]


def test_as_tensor_uses_its_cache_without_looking_at_the_source(tmp_path, device):
    options = {"cache_file_name": tmp_path / "w", "device": device, "preprocess": np.transpose}
    ttnn.as_tensor(np.array([[1, 2]]), memory_config=ttnn.DRAM_MEMORY_CONFIG, **options)
    cached = ttnn.as_tensor(None, memory_config=ttnn.L1_MEMORY_CONFIG, **options)
    assert (cached.to_list(), cached.memory_config()) == ([[1], [2]], ttnn.L1_MEMORY_CONFIG)
    with pytest.raises(CardLimitError, match="memory_config must be given"):
        ttnn.as_tensor(None, **options)


def test_as_tensor_makes_a_damaged_cache_again(tmp_path):
    path = tmp_path / "w_dtype_INT32_layout_ROW_MAJOR.tensorbin"
    path.write_bytes(b"cut")
    with pytest.warns(UserWarning, match="made again"):
        ttnn.as_tensor(np.array([5]), ttnn.int32, cache_file_name=tmp_path / "w")
    assert ttnn.load_tensor(path).to_list() == [5]


@on_a_mesh
def test_a_replicated_cache_suits_any_mesh(tmp_path, mesh_device, device):
    for mesh in (mesh_device, device):
        options = {"device": mesh, "memory_config": ttnn.DRAM_MEMORY_CONFIG, "cache_file_name": tmp_path / "w"}
        tensor = ttnn.as_tensor(np.array([5]), mesh_mapper=ttnn.ReplicateTensorToMesh(mesh), **options)
        assert [part.item() for part in ttnn.get_device_tensors(tensor)] == [5] * mesh.get_num_devices()


def test_no_compute_mode_never_writes_zeros_to_a_file(path):
    with ttnn.manage_config("compute", False):
        tensor = ttnn.as_tensor(np.ones(3), cache_file_name=path)
        with pytest.warns(UserWarning, match="writes no file"):
            ttnn.dump_tensor(path, tensor)
        assert ttnn.load_tensor(FILES / "int32_rows.tensorbin").shape == [2, 3, 5]
    assert os.listdir(path.parent) == []
