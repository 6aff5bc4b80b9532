"""What the graph tests look at."""

from opreg import ttnn
from opreg.launch import map_tensors


def names(graph):
    return [node.name for node in graph.nodes]


def bits(result):
    """A result with each tensor as something that compares equal only bit for bit."""
    return map_tensors(lambda tensor: (tensor.spec, tensor.to_numpy().tobytes()), result)


def free_ranges(device):
    ttnn.synchronize_device(device)
    return [list(allocator.edges) for allocator in device.memory.allocators.values()], len(device.memory.live)


def shared(a, b):
    return a.buffer_address() == b.buffer_address()
