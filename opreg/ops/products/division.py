"""What the card refuses in a matmul's division among its cores, and how it shards the output."""

from __future__ import annotations

from opreg.api import card_limit, card_warning
from opreg.errors import OpError
from opreg.ops.products.choice import choose_division
from opreg.ops.products.misfits import layout_misfit, misfits
from opreg.ops.products.problem import Division, Problem, Scheme, shard_of, shard_tiles
from opreg.ops.rules.buffers import register_tiles
from opreg.ops.rules.cores import num_cores_to_corerangeset
from opreg.ops.rules.placement import even_shards
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    BufferType,
    CoreCoord,
    CoreGrid,
    CoreRange,
    CoreRangeSet,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    integers,
)
from opreg.tensor.cores import rectangle

# The shards that hold what a scheme gives each core.
_SHARDING: dict[Scheme, TensorMemoryLayout] = {
    "batches": HEIGHT,
    "blocks": BLOCK,
    "rows": HEIGHT,
    "columns": WIDTH,
    "ring": WIDTH,
    "dram columns": WIDTH,
    "dram batches": HEIGHT,
}


def place_output(problem: Problem, given: Division | None, core_grid: CoreGrid | None) -> TensorSpec:
    """The output's spec. On the way, report what is wrong with the division that leads to it."""
    memory, out = problem.memory, problem.out
    if given is None:
        chosen = choose_division(problem, core_grid, problem.chip.l1_allocatable)
        spec, fault = _placed(problem, chosen, check_sizes=True)
        misfit = (not core_grid and layout_misfit(problem)) or fault or next(misfits(problem, chosen), None)
        if spec and not misfit and not _needs_config(problem, core_grid):
            return spec
        misfit = f"with no program_config TT-NN divides this matmul into {chosen.scheme}, which goes wrong: {misfit}"
        spec, fault = _placed(problem, _suggested(problem, core_grid), False) if _has_shards(problem) else (spec, None)
        if _needs_config(problem, core_grid):
            spec, fault = None, "both operands are sharded, so the card needs a program_config"
    else:
        spec, fault = _placed(problem, given, check_sizes=True)
        misfit = next(misfits(problem, given), None)
    if fault:
        card_limit(fault)
    elif misfit:
        card_warning(misfit)
    if spec is None and memory.is_sharded() and memory.shard_spec is None:
        memory = memory.with_shard_spec(even_shards(out, memory.memory_layout, rectangle(*problem.chip.grid)))
    return spec or out.replace(memory_config=memory)


def _has_shards(problem: Problem) -> bool:
    return bool(problem.memory.is_sharded() or shard_of(problem.a) or shard_of(problem.b))


def _needs_config(problem: Problem, core_grid: CoreGrid | None) -> bool:
    return bool(shard_of(problem.a) and shard_of(problem.b) and not (core_grid or problem.batched_b))


def _placed(problem: Problem, division: Division, check_sizes: bool) -> tuple[TensorSpec | None, str | None]:
    """The output's spec, or else why the card refuses this division."""
    memory, grid = problem.memory, division.grid or problem.chip.grid
    if division.scheme == "tiles":
        fault = "that program takes no sharded tensor" if _has_shards(problem) else None
    else:
        fault = (check_sizes and _size_fault(problem, division, grid)) or _sharding_fault(problem, division)
    if fault or not memory.is_sharded():
        return None if fault else problem.out.replace(memory_config=memory), fault
    try:
        return problem.out.replace(memory_config=memory.with_shard_spec(_output_shards(problem, division, grid))), None
    except OpError as error:
        return None, f"per_core_M and per_core_N of {list(division.per_core)} do not suit memory_config: {error}"


def _suggested(problem: Problem, core_grid: CoreGrid | None) -> Division:
    """The division that the tensors' layouts suggest, for a call to go on with where TT-NN's own choice fails."""
    m, n, shard = problem.batch * problem.m, problem.n, shard_of(problem.a)
    grid = shard.grid.bounding_box().grid_size() if shard else problem.chip.grid
    grid = CoreCoord(core_grid.x, core_grid.y) if core_grid else grid
    cores = shard.num_cores() if shard and not core_grid else grid.x * grid.y
    kind = (problem.a.memory_config if shard else problem.memory).memory_layout
    if problem.batched_b and (shard or core_grid or kind is HEIGHT):
        rows = shard_tiles(shard, problem.a)[0] if shard else problem.m
        return Division("batches", grid, (rows, n), problem.k)
    if core_grid and not shard:  # the shapes decide, and the output's layout must then agree
        is_narrow = 1 in (problem.m, problem.k, n) or max(m, n) // min(m, n) > 8
        kind = BLOCK if not is_narrow else HEIGHT if m > n else WIDTH
    if kind is BLOCK and shard:
        transposed = shard.orientation is ShardOrientation.COL_MAJOR
        rows, depth = shard_tiles(shard, problem.a)
        columns = max(n * depth // problem.k, 1) if core_grid else ceil_div(n, grid.y if transposed else grid.x)
        return Division("blocks", grid, (rows, columns), transposed=transposed)
    if kind is BLOCK and core_grid:
        return Division("blocks", grid, (ceil_div(m, grid.y), ceil_div(n, grid.x)))
    if kind is BLOCK:
        side = 8 if problem.fp32_dest_acc_en else 16
        return Division("blocks", grid, (max(side, ceil_div(m, grid.y)), max(side, ceil_div(n, grid.x))))
    fuse_batch = bool(shard or core_grid)
    m = m if fuse_batch else problem.m
    if kind is HEIGHT:
        rows = shard_tiles(shard, problem.a)[0] if shard and not core_grid else ceil_div(m, cores)
        return Division("rows", grid, (rows, n), fuse_batch=fuse_batch)
    return Division("columns", grid, (m, ceil_div(n, cores)), fuse_batch=fuse_batch)


def _size_fault(problem: Problem, division: Division, grid: CoreCoord) -> str | None:
    """What is wrong with a program config's numbers, if anything."""
    scheme, depth, chip = division.scheme, division.in0_block_w, problem.chip
    sizes = integers((depth, *division.per_core, *division.block, *division.subblock, *grid), "program_config")
    if min(sizes) < 1:
        raise OpError("every size in program_config must be at least 1")
    (rows, columns), (block_h, block_w), (sub_h, sub_w) = division.per_core, division.block, division.subblock
    if scheme == "ring":  # its cores are those of the shards, and it pads K and N to suit them
        return None
    if problem.k % depth:
        return f"in0_block_w is {depth}, and must divide the inner size of {problem.k} tiles"
    if rows % block_h or columns % block_w or block_h % sub_h or block_w % sub_w:
        return (
            f"the output subblock {[sub_h, sub_w]} must divide the output block {[block_h, block_w]}, "
            f"and that must divide per_core_M and per_core_N, {[rows, columns]}"
        )
    registers = register_tiles(problem.fp32_dest_acc_en) * 32 // problem.out.tile.height
    if sub_h * sub_w > registers:
        return f"out_subblock_h × out_subblock_w is {sub_h * sub_w}, and a core holds {registers} tiles"
    if scheme.startswith("dram"):
        return None
    if problem.memory.is_sharded() and ((sub_w != columns and sub_h != 1) or (block_w != columns and block_h != 1)):
        return "a sharded output needs subblocks and blocks that are per_core_N wide or 1 high"
    if scheme == "batches":
        if columns != problem.n:
            return f"per_core_N is {columns}, and must be the output's width of {problem.n} tiles"
        if problem.m % rows and (rows % problem.m or problem.batch * problem.m % rows):
            return f"per_core_M is {rows}, and must divide a matrix's {problem.m} tiles or be whole matrices"
        return None
    if problem.batched_b and division.fuse_batch:
        return "fuse_batch needs an input_tensor_b with no batch"
    m = problem.m * (problem.batch if division.fuse_batch else 1)
    down, across = ceil_div(m, rows), ceil_div(problem.n, columns)
    if scheme == "blocks":  # the card lets these spill over the config's grid
        grid = chip.grid
        fits = (down <= grid.x and across <= grid.y) if division.transposed else (down <= grid.y and across <= grid.x)
    else:
        fits = down * across <= grid.x * grid.y and (scheme == "rows" or down == 1)
        fits = fits and rectangle(*chip.grid).contains(num_cores_to_corerangeset(down * across, grid, True))
    if not fits:
        return (
            f"per_core_M and per_core_N of {[rows, columns]} cut {m}×{problem.n} tiles into {down}×{across} blocks, "
            f"which do not go onto a grid of x={grid.x}, y={grid.y} as {scheme}"
        )
    return None


def _sharding_fault(problem: Problem, division: Division) -> str | None:
    """What is wrong with the way the tensors are sharded, if anything."""
    scheme, natural = division.scheme, _SHARDING[division.scheme]
    a, b, out = problem.a.memory_config, problem.b.memory_config, problem.memory
    shard, (rows, columns) = shard_of(problem.a), division.per_core
    if scheme.startswith("dram") or scheme == "ring":
        needed = {"input_tensor_a": a, "memory_config": out} | ({} if scheme == "ring" else {"input_tensor_b": b})
        for name, config in needed.items():
            if config.memory_layout is not natural:
                return f"{name} is {config.memory_layout.name}, and this program_config needs {natural.name}"
        if scheme != "dram columns":
            return None
        if problem.batch * problem.m != 1:
            return f"a DRAM-sharded matmul takes one tile of rows, got {problem.batch * problem.m}"
    elif b.is_sharded():
        allowed = {"batches": (HEIGHT, BLOCK), "blocks": (WIDTH, HEIGHT), "columns": (WIDTH,)}.get(scheme, ())
        if b.memory_layout not in allowed:
            return f"input_tensor_b is {b.memory_layout.name}, which a matmul divided into {scheme} cannot read"
        if b.memory_layout is WIDTH and b.buffer_type is BufferType.L1 and b.shard_spec:
            if a.memory_layout is BLOCK:
                return "input_tensor_b is WIDTH_SHARDED in L1, so input_tensor_a must not be BLOCK_SHARDED"
            width = shard_tiles(b.shard_spec, problem.b)[1]
            if width != columns:
                return f"input_tensor_b's shards are {width} tiles wide, and per_core_N is {columns}"
    if out.is_sharded() and out.memory_layout is not natural and scheme != "batches":
        grid = out.shard_spec.grid.bounding_box().grid_size() if out.shard_spec else None
        in_line = grid is not None and (grid.y if scheme == "columns" else grid.x) == 1
        if not (out.memory_layout is BLOCK and in_line):
            return f"memory_config is {out.memory_layout.name}, and a matmul divided into {scheme} gives {natural.name}"
    if shard is None:
        return None
    kind, (height, width) = a.memory_layout, shard_tiles(shard, problem.a)
    rows_feed_blocks = scheme == "blocks" and kind is HEIGHT  # a core's rows are sent along its row of cores
    if kind is not natural and not rows_feed_blocks and (scheme, kind) != ("batches", BLOCK):
        return f"input_tensor_a is {kind.name}, and a matmul divided into {scheme} reads {natural.name}"
    if out.is_sharded() and kind is not out.memory_layout and not rows_feed_blocks:
        return f"input_tensor_a is {kind.name}, and a sharded output must be too, got {out.memory_layout.name}"
    if not division.fuse_batch:
        return "a sharded input_tensor_a needs fuse_batch"
    if height != rows:
        return f"input_tensor_a's shards are {height} tiles high, and per_core_M is {rows}"
    depth, reads_whole_rows = division.in0_block_w, scheme == "batches" or rows_feed_blocks
    if width % depth or (reads_whole_rows and width != depth):
        verb = "equal" if reads_whole_rows else "divide"
        return f"in0_block_w is {depth}, and must {verb} the {width}-tile width of input_tensor_a's shards"
    if scheme == "blocks" and division.transposed != (shard.orientation is ShardOrientation.COL_MAJOR):
        return f"transpose_mcast is {division.transposed}, and input_tensor_a is sharded {shard.orientation.name}"
    if scheme in ("rows", "columns") and shard.orientation is not ShardOrientation.ROW_MAJOR:
        return f"input_tensor_a is sharded COL_MAJOR, and a matmul divided into {scheme} reads ROW_MAJOR"
    return None


def _output_shards(problem: Problem, division: Division, grid: CoreCoord) -> ShardSpec:
    given, scheme, (rows, columns) = problem.memory.shard_spec, division.scheme, division.per_core
    if given is not None and scheme in ("ring", "dram batches"):
        return given
    m = problem.m * (problem.batch if division.fuse_batch or scheme == "blocks" else 1)
    down, across = ceil_div(m, rows), ceil_div(problem.n, columns)
    source = shard_of(problem.a) or shard_of(problem.b)
    if scheme == "blocks":
        row_wise = not division.transposed
        cores = rectangle(across, down) if row_wise else rectangle(down, across)
        if not rectangle(*problem.chip.grid).contains(cores):
            raise OpError(f"{down}×{across} cores are more than the chip has")
    else:
        row_wise = scheme != "batches" or (source is not None and source.orientation is ShardOrientation.ROW_MAJOR)
        cores = num_cores_to_corerangeset(down * across, grid, row_wise)
    x, y = division.corner
    if x or y:
        moved = ([CoreCoord(core.x + x, core.y + y) for core in (each.start, each.end)] for each in cores.ranges())
        cores = CoreRangeSet([CoreRange(*ends) for ends in moved])
    orientation = ShardOrientation.ROW_MAJOR if row_wise else ShardOrientation.COL_MAJOR
    return ShardSpec(cores, (rows * problem.out.tile.height, columns * problem.b.tile.width), orientation)
