import numpy as np
import pytest

from opreg import ttnn


class Mesh:
    """A 2×4 mesh, and short ways on and off it."""

    def __init__(self):
        self.device = ttnn.open_mesh_device(ttnn.MeshShape(2, 4))

    def each(self, values, dtype=ttnn.float32, layout=ttnn.TILE_LAYOUT, **options):
        """A tensor that has `values[n]` on device n."""
        parts = [ttnn.from_numpy(np.asarray(part), dtype, layout=layout) for part in values]
        return ttnn.to_device(ttnn.from_host_shards(parts, self.device.shape), self.device, **options)

    def rows(self, values, dtype=ttnn.bfloat16):
        return self.each(values, dtype, ttnn.ROW_MAJOR_LAYOUT)

    def semaphore(self):
        return ttnn.create_global_semaphore(self.device, ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (0, 0))]), 0)

    def numbered(self):
        return self.each([[number] for number in range(8)])

    def same(self, value):
        return ttnn.from_numpy(np.array([value], np.float32), layout=ttnn.TILE_LAYOUT, device=self.device)

    @staticmethod
    def parts(tensor):
        return [part.to_list() for part in ttnn.get_device_tensors(tensor)]

    @staticmethod
    def stacked(tensor):
        return np.stack([part.to_numpy() for part in ttnn.get_device_tensors(tensor)])

    @staticmethod
    def items(tensor):
        return [part.item() for part in ttnn.get_device_tensors(tensor)]


@pytest.fixture
def mesh():
    made = Mesh()
    yield made
    ttnn.close_mesh_device(made.device)


@pytest.fixture
def whole():
    """Makes arrays of small whole numbers, whose sums and products every float dtype holds exactly."""
    random = np.random.default_rng(0)
    return lambda *shape: random.integers(-2, 3, shape).astype(np.float32)
