"""Many threads share a mesh and its submeshes, with failing kernels and frees. Nothing may hang, be wrong or leak.

    python benchmarks/stress.py [--threads 8] [--ops 100000] [--seed 0]

Each thread keeps a NumPy twin of every tensor that it holds. The values are int32, so every check is exact.
"""

import argparse
import faulthandler
import gc
import random
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from opreg import OpError, Tensor, launch_op, pending, register_operation, register_operation_with_auto_launch_op, ttnn

SHAPE = (4, 8)
HELD = 12  # tensors that a thread keeps
PATIENCE = 600  # seconds before a run counts as hung, and every thread's stack is printed


class InjectedError(Exception):
    pass


@register_operation("ttnn.stress.fail")
def fail(x: Tensor) -> Tensor:
    def kernel(a):
        if a[0, 0] % 2:  # so it fails on some shards and not on others
            raise InjectedError
        return a

    return launch_op(kernel, [x], x.spec)


def wanted_outputs(a: Tensor, b: Tensor, wanted: tuple[bool, bool]) -> list[Tensor | None]:
    return [pending(a.spec) if wanted[0] else None, pending() if wanted[1] else None]


@register_operation_with_auto_launch_op("ttnn.stress.pair", create_async_output_tensors=wanted_outputs)
def pair(a: Tensor, b: Tensor, wanted: tuple[bool, bool]) -> list[Tensor | None]:
    return [a + b + a if wanted[0] else None, a - b if wanted[1] else None]


@register_operation_with_auto_launch_op("ttnn.stress.fail_in_body")
def fail_in_body(x: Tensor) -> Tensor:
    return fail(x + x - x) + x


def injected(error):
    return error is not None and (isinstance(error, InjectedError) or injected(error.__cause__))


class Program:
    """One thread's work on one mesh. A twin has a leading axis of devices, or is `None` if the tensor is spoiled."""

    def __init__(self, mesh, seed):
        self.mesh, self.count = mesh, mesh.get_num_devices()
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.held = []
        self.met_spoiled = False
        self.tally = Counter()

    def step(self):
        while len(self.held) < 2:
            self.upload()
        actions, weights = zip(*self.ACTIONS.items(), strict=True)
        (action,) = self.random.choices(actions, weights)
        self.met_spoiled = False
        try:
            action(self)
        except OpError as error:  # an op that needs the shape of a spoiled pending tensor raises its error at once
            if not (injected(error) and self.met_spoiled):
                raise
        self.tally[action.__name__] += 1
        while len(self.held) > HELD:
            self.take()

    def pick(self):
        self.held.append(self.take())
        return self.held[-1]

    def take(self):
        tensor, twin = self.held.pop(self.random.randrange(len(self.held)))
        self.met_spoiled |= twin is None
        return tensor, twin

    def keep(self, tensor, function, *twins):
        self.held.append((tensor, None if any(twin is None for twin in twins) else function(*twins)))

    def upload(self):
        twin = self.numbers.integers(-999, 999, (self.count, *SHAPE), np.int32)
        values, mapper = twin.reshape(-1, SHAPE[1]), ttnn.ShardTensorToMesh(self.mesh, 0)
        if self.random.random() < 0.3:
            values, mapper, twin = twin[0], None, twin[[0] * self.count]
        memory = self.random.choice([ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG])
        options = {"layout": ttnn.TILE_LAYOUT, "device": self.mesh, "memory_config": memory, "mesh_mapper": mapper}
        self.held.append((ttnn.from_numpy(values, **options), twin))

    def arithmetic(self):
        (a, x), (b, y) = self.pick(), self.pick()
        op, function = self.random.choice([(ttnn.add, np.add), (ttnn.subtract, np.subtract)])
        self.keep(op(a, b), function, x, y)

    def overwrite(self):
        (b, y), (a, x) = self.pick(), self.take()
        self.keep(ttnn.add(a, b, output_tensor=a), np.add, x, y)

    def overwrite_one_shard(self):
        (a, x), number = self.take(), self.random.randrange(self.count)
        part = ttnn.get_device_tensors(a)[number]
        ttnn.add(part, part, output_tensor=part)
        self.keep(a, lambda x: x + x * (np.arange(self.count) == number)[:, None, None], x)

    def collective(self):
        a, x = self.pick()
        total = ttnn.all_reduce(a) if self.random.random() < 0.5 else ttnn.all_gather(ttnn.reduce_scatter(a, 1), 1)
        self.keep(total, lambda x: np.stack([x.sum(0, np.int32)] * self.count), x)

    def auto_launched(self):
        (a, x), (b, y) = self.pick(), self.pick()
        wanted = self.random.random() < 0.7, self.random.random() < 0.7
        for result, flag, function in zip(
            pair(a, b, wanted), wanted, (lambda x, y: 2 * x + y, np.subtract), strict=True
        ):
            if (result is not None) != flag:
                raise AssertionError("an optional output is wrongly present or absent")
            if flag:
                self.keep(result, function, x, y)

    def failure(self):
        a, x = self.pick()
        op, factor = self.random.choice([(fail, 1), (fail_in_body, 2)])
        self.keep(op(a), lambda x: None if (x[:, 0, 0] % 2).any() else x * factor, x)

    def free(self):
        a, _ = self.take()
        ttnn.deallocate(a)
        try:
            ttnn.all_reduce(a)
        except OpError:
            return
        raise AssertionError("a freed tensor was accepted")

    def read(self):
        a, x = self.pick()
        try:
            values = a.to_numpy(ttnn.ConcatMeshToTensor(self.mesh, 0))
        except OpError as error:
            if x is not None or not injected(error):
                raise
            self.tally["spoiled reads"] += 1
            self.held = [each for each in self.held if each[1] is not None]
        else:
            if x is None or not np.array_equal(values, x.reshape(values.shape)):
                raise AssertionError(f"wrong values: got {values}, expected {x}")

    def synchronize(self):
        try:
            ttnn.synchronize_device(self.mesh)
        except OpError as error:  # any thread's failure may surface here
            if not injected(error) or not all("InjectedError" in line for line in str(error).splitlines()):
                raise

    ACTIONS = {  # noqa: RUF012
        upload: 10, arithmetic: 30, overwrite: 8, overwrite_one_shard: 4, collective: 10, auto_launched: 12,
        failure: 2, free: 8, read: 15, synchronize: 1,
    }  # fmt: skip


def work(mesh, seed, ops):
    program = Program(mesh, seed)
    for _ in range(ops):
        program.step()
    return program.tally


def stress(threads, ops, seed):
    """Run, and return how often each action was taken. Any fault raises."""
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    warnings.filterwarnings("ignore", "the card needs two or more devices")
    with ttnn.create_mesh_device(ttnn.MeshShape(2, 2)) as mesh, ttnn.manage_device(4) as device:
        meshes = [mesh, mesh, mesh.create_submesh(ttnn.MeshShape(1, 2)), device]
        with ThreadPoolExecutor(threads) as pool:
            jobs = [pool.submit(work, meshes[n % 4], seed * threads + n, -(-ops // threads)) for n in range(threads)]
        tally = sum((job.result() for job in jobs), Counter())
        gc.collect()
        for each in meshes:
            Program(each, seed).synchronize()
            each.clear_program_cache()  # which holds the collectives' semaphores
            for memory in ttnn.BufferType:
                if left := ttnn.get_memory_view(each, memory).total_bytes_allocated_per_bank:
                    raise AssertionError(f"{each} still has {left} bytes per bank of {memory.name} allocated")
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=8)
    parser.add_argument("--ops", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faulthandler.dump_traceback_later(PATIENCE * max(1, options.ops / 100_000), exit=True)
    sys.setswitchinterval(1e-4)  # threads change over far more often than usual
    start = time.perf_counter()
    tally = stress(options.threads, options.ops, options.seed)
    print(", ".join(f"{name} {count:,}" for name, count in tally.most_common()))
    print(f"no hang, no wrong value, every allocator empty, in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
