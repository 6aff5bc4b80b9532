"""What a call does on the card, read from a `NO_DISPATCH` graph capture. This file runs on TT-NN and on opreg alike.

    python tests/footprints/measure.py record CALLS.txt SET.jsonl         # on TT-NN
    opreg run tests/footprints/measure.py check SET.jsonl [TEXT]          # lists the misses among calls with TEXT

A call is an expression over `ttnn`, `torch` and the names in `Scope`. Its tensors are really allocated, and only the
outermost op is captured. Its `steps` are words: `+L2048` allocates 2,048 bytes of each bank of L1 (D is DRAM, and S is
L1_SMALL), `-L2048` frees them, and `Unary:8192` runs a program with that many bytes of circular buffers on its fullest
core. A case that opreg is known to miss has a `why`, and one for Blackhole has a `card`. One with a `mesh`, such as
"2x4 FABRIC_1D", is recorded with that in `MESH`, and with `CARD=t3000`.
"""

import ast
import collections
import itertools
import json
import os
import re
import signal
import sys
import warnings
from pathlib import Path

import torch
import ttnn

LAYOUTS = {"tile": ttnn.TILE_LAYOUT, "rm": ttnn.ROW_MAJOR_LAYOUT}
PLACES = {"dram": ttnn.DRAM_MEMORY_CONFIG, "l1": ttnn.L1_MEMORY_CONFIG}
KINDS = {0: "D", 1: "L", 3: "S"}
L1_SMALL_SIZE = 32768


class Scope:
    def __init__(self, device):
        self.device, self.held = device, []
        self.names = {"ttnn": ttnn, "torch": torch, "device": device, "DRAM": PLACES["dram"], "L1": PLACES["l1"]}
        self.names |= {
            name: getattr(self, name)
            for name in ("T", "P", "H", "S", "cores", "compute", "semaphores", "crowd", "normal", "captured")
        }

    def T(self, shape, dtype="bfloat16", layout="tile", place="dram"):
        """A device tensor. `place` is "dram", "l1" or a memory config."""
        config = PLACES[place] if isinstance(place, str) else place
        return ttnn.allocate_tensor_on_device(
            ttnn.Shape(shape), getattr(ttnn, dtype), LAYOUTS[layout], self.device, config
        )

    def P(self, *args, **kwargs):
        """`T`, taking no room. TT-NN cannot capture a convolution in `NO_DISPATCH` mode unless L1 is empty."""
        ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NO_DISPATCH)
        try:
            return self.T(*args, **kwargs)
        finally:
            ttnn.graph.end_graph_capture()

    def H(self, shape, dtype="bfloat16", layout="rm"):
        """A host tensor."""
        return ttnn.from_torch(torch.zeros(shape), getattr(ttnn, dtype), layout=LAYOUTS[layout])

    def cores(self, x, y=None):
        """A rectangle of cores, or the first `x` cores row by row."""
        if y is None:
            return ttnn.num_cores_to_corerangeset(x, ttnn.CoreCoord(8, 8), True)
        return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))])

    def S(self, how, cores, shard, order="ROW", memory="L1"):
        """A sharded memory config: `S("HEIGHT", cores(8, 2), [32, 64])`."""
        spec = ttnn.ShardSpec(cores, shard, getattr(ttnn.ShardOrientation, f"{order}_MAJOR"))
        layout = getattr(ttnn.TensorMemoryLayout, f"{how}_SHARDED")
        return ttnn.MemoryConfig(layout, getattr(ttnn.BufferType, memory), spec)

    def compute(self, fp32=False, l1_acc=False, approx=False, full_sync=False, fidelity="HiFi4"):
        return ttnn.WormholeComputeKernelConfig(
            math_fidelity=getattr(ttnn.MathFidelity, fidelity), math_approx_mode=approx,
            fp32_dest_acc_en=fp32, packer_l1_acc=l1_acc, dst_full_sync_en=full_sync,
        )  # fmt: skip

    def semaphores(self, count):
        return [ttnn.create_global_semaphore(self.device, self.cores(8, 8), 0) for _ in range(count)]

    def crowd(self, kibibytes, value):
        """`value`, with this much more of each core's L1 taken."""
        self.held.append(self.T([1, kibibytes * 512], layout="rm", place="l1"))
        return value

    def normal(self, op):
        """`op`, captured in `NORMAL` mode, as in `normal(ttnn.move)(T(...))`.

        Its temporaries then take room, and have addresses. But a mock card lists no circular buffers.
        """
        self.mode = ttnn.graph.RunMode.NORMAL
        return op

    def captured(self, op, /, *args, **kwargs):
        ttnn.graph.begin_graph_capture(self.mode)
        try:
            self.held.append(op(*args, **kwargs))
        finally:
            graph = ttnn.graph.end_graph_capture()
        return graph

    def steps(self, call):
        self.mode = ttnn.graph.RunMode.NO_DISPATCH
        tree = ast.parse(call, mode="eval")
        tree.body = ast.Call(ast.Name("captured", ast.Load()), [tree.body.func, *tree.body.args], tree.body.keywords)
        try:
            steps = summary(eval(compile(ast.fix_missing_locations(tree), call, "eval"), self.names))
            steps = once_for_all_devices(steps) if self.device.get_num_devices() > 1 else steps
            return re.sub(r":\d+", ":0", steps) if self.mode == ttnn.graph.RunMode.NORMAL else steps
        finally:
            self.held.clear()
            self.device.clear_program_cache()


def summary(graph):
    words, names, buffers = [], [], collections.Counter()
    for node in graph:
        kind, params = node["node_type"], node["params"]
        if kind == "function_start":
            names.append(params["name"])
        elif kind == "function_end":
            names.pop()
        elif kind == "circular_buffer_deallocate_all":
            buffers = collections.Counter()
            words.append((re.sub(r"(Device)?Operation$", "", names[-1]), buffers))
        elif kind == "circular_buffer_allocate" and not int(params["globally_allocated"]):
            for box in re.findall(r"(\d+)-(\d+) - (\d+)-(\d+)", params["core_range_set"]):
                x0, y0, x1, y1 = map(int, box)
                buffers.update(dict.fromkeys(itertools.product(range(x0, x1 + 1), range(y0, y1 + 1)), params["size"]))
        elif kind in ("buffer_allocate", "buffer_deallocate") and params["max_size_per_bank"]:
            words.append(f"{'+-'['de' in kind]}{KINDS[params['buffer_type']]}{params['max_size_per_bank']}")
    words = [word if isinstance(word, str) else f"{word[0]}:{max(word[1].values(), default=0)}" for word in words]
    runs = itertools.groupby(words, lambda word: word[0] == "-")  # the order of neighbouring frees changes nothing
    return " ".join(word for is_free, run in runs for word in (sorted(run) if is_free else run))


def once_for_all_devices(steps):
    """A capture lists a program for each device of a mesh. This keeps the one with the most circular buffers."""
    runs = itertools.groupby(steps.split(), lambda word: word.partition(":")[0] if ":" in word else object())
    return " ".join(max(run, key=lambda word: int(word.partition(":")[2] or 0)) for _, run in runs)


def opened(mesh):
    if not mesh:
        return ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_SIZE)
    shape, fabric = mesh.split()
    ttnn.set_fabric_config(getattr(ttnn.FabricConfig, fabric), fabric_manager_mode=ttnn.FabricManagerMode.ENABLED)
    return ttnn.open_mesh_device(ttnn.MeshShape(*map(int, shape.split("x"))), l1_small_size=L1_SMALL_SIZE)


def machine(case):
    return case.get("card", "wormhole"), case.get("mesh", "")


def figures(steps):
    """The most bytes of circular buffers on a core, and the most of those and the call's own L1 tensors together."""
    held = most = peak = 0
    for word in steps.split():
        buffers = 0 if word[0] in "+-" else int(word.rpartition(":")[2])
        held += int(word[0] + word[2:]) if word[:2] in ("+L", "-L") else 0
        most, peak = max(most, buffers), max(peak, held + buffers)
    return most, peak


def load(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def misses(cases):
    """Each case whose steps differ on opreg, with those steps. TT-NN's mock Blackhole has one more column of cores."""
    import attrs

    from opreg.device import CHIPS

    wrong, blackhole, fabric = [], CHIPS["blackhole"], ttnn.get_fabric_config()
    CHIPS["blackhole"] = attrs.evolve(blackhole, grid=ttnn.CoreCoord(12, 10))
    try:
        for card, mesh in sorted(set(map(machine, cases))):
            with ttnn.manage_config("arch", card), ttnn.manage_config("compute", False), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                warnings.filterwarnings("error", ".*its steps failed")
                scope = Scope(opened(mesh))
                for case in (each for each in cases if machine(each) == (card, mesh)):
                    try:
                        got = scope.steps(case["call"])
                    except Exception as error:
                        got = f"raised {error!r}"[:300]
                    wrong += [(case, got)] * (got != case["steps"])
                ttnn.close_device(scope.device)
    finally:
        CHIPS["blackhole"] = blackhole
        ttnn.set_fabric_config(fabric)
    return wrong


def record(calls, path):
    """Each run of calls is in a process of its own, since TT-NN can crash or spin. Refused calls are only printed."""
    card = {"card": "blackhole"} if os.environ.get("CARD") == "blackhole" else {}
    card |= {"mesh": os.environ["MESH"]} if "MESH" in os.environ else {}
    while calls:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            scope = Scope(opened(card.get("mesh")))
            for call in calls:
                os.write(writer, b".")
                signal.alarm(30)
                try:
                    case = {"call": call, "steps": scope.steps(call), **card}
                except Exception as error:
                    print(f"refused: {call}\n  {' '.join(str(error).split('backtrace')[0].split())[:400]}", flush=True)
                else:
                    with open(path, "a", encoding="utf-8") as out:
                        print(json.dumps(case), file=out)
                if ttnn.get_memory_view(scope.device, ttnn.BufferType.L1).total_bytes_allocated_per_bank:
                    break  # TT-NN never gives back what is freed in a `NO_DISPATCH` capture
            os._exit(0)
        os.close(writer)
        with os.fdopen(reader) as marks:
            begun = max(len(marks.read()), 1)
        if os.waitpid(child, 0)[1]:
            print(f"crashed: {calls[begun - 1]}", flush=True)
        calls = calls[begun:]
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "record":
        record(list(filter(None, Path(sys.argv[2]).read_text(encoding="utf-8").splitlines())), sys.argv[3])
    chosen = [case for case in load(sys.argv[2]) if " ".join(sys.argv[3:]) in case["call"]]
    found = misses(chosen)
    for case, got in found:
        print(f"{case['call']} {' '.join(machine(case))}\n  want {case['steps']} {case.get('why', '')}\n  got  {got}")
    far = sum(got.startswith("raised") or figures(got) != figures(case["steps"]) for case, got in found)
    print(
        f"Of {len(chosen)} calls, {len(chosen) - len(found)} match in all steps, and {len(chosen) - far} in their peaks"
    )
