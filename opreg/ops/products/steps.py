"""All that a card does for `matmul` and `linear`: the product, and the programs for what it cannot fuse."""

from __future__ import annotations

import math

import attrs

from opreg.api import Card, CardTensor
from opreg.ops.products.choice import choose_division
from opreg.ops.products.problem import Division, Problem, division_of, problem_of
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.products.programs import matmul_program
from opreg.ops.programs import elementwise, layouts, shapes, transposes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.mapping import Activation
from opreg.tensor import DRAM_MEMORY_CONFIG, BufferType, CoreGrid, Dims, Layout, TensorSpec

_NONE = Activation()


@attrs.frozen(eq=False)
class Product:
    """The steps of `activation(a @ b + bias)`."""

    problem: Problem
    given: Division | None
    core_grid: CoreGrid | None
    shape: Dims  # of the product alone
    result: TensorSpec  # with the bias, which may broadcast it
    activation: Activation = _NONE  # the keyword, which takes a program of its own unless there is a `core_grid`
    fused_activation: Activation = _NONE
    is_preallocated: bool = False
    is_memory_given: bool = True  # and not just that of a preallocated output

    def __call__(self, card: Card, a: CardTensor, b: CardTensor, bias: CardTensor | None = None) -> CardTensor:
        problem, out, fused = self.problem, self.result, None
        if not self.is_preallocated and not out.memory_config.is_sharded():
            out = out.replace(shape=self.shape)
        if not (a.spec.volume and b.spec.volume):
            y = card.allocate(out)
            return elementwise.binary(card, y, bias, self.result) if bias else y
        if self._division(card, problem).scheme in ("tiles", "dram columns", "dram batches"):  # these cannot transpose
            a = transposes.transpose(card, a, -2, -1) if problem.transpose_a else a
            b = transposes.transpose(card, b, -2, -1) if problem.transpose_b else b
            problem = problem._replace(a=a.spec, b=b.spec, transpose_a=False, transpose_b=False)
        if is_vector := len(b.spec.dims) == 1 and not (b.spec.memory_config.is_sharded() or self.is_preallocated):
            b = shapes.reshape(card, b, b.spec.replace(shape=(*b.spec.dims, 1)))
        if bias and self._fuses(bias.spec):
            fused, bias, out = bias, None, self.result
        problem = problem._replace(bias=fused.spec if fused else None)
        program = matmul_program(problem, self._division(card, problem), self.given is not None, self.fused_activation)
        if is_vector and len(a.spec.dims) > 1 and not out.memory_config.is_sharded():
            y = shapes.reshape(card, card.run(program, [a, b, fused], out.replace(shape=(*out.dims, 1))), out)
        else:
            y = card.run(program, [a, b, fused], out)
        if bias:
            bias = layouts.to_layout(card, bias, Layout.TILE) if y.spec.layout is Layout.TILE else bias
            y = elementwise.binary(card, y, bias, y if self.is_preallocated else self.result, config="add")
        del bias
        if self.activation and not self.core_grid:
            y = elementwise.unary(card, y, y if self.is_preallocated else None, config=self.activation)
        return y

    def _division(self, card: Card, problem: Problem) -> Division:
        if self.given:
            return self.given
        free = card.free_l1  # with no tensor in L1, TT-NN overlooks L1_SMALL
        return choose_division(problem, self.core_grid, free + card.l1_small if free == card.l1 else free)

    def _fuses(self, bias: TensorSpec) -> bool:
        """Whether the product's own program adds the bias. TT-NN leaves it out wherever that might be unable to."""
        a, b = self.problem.a.memory_config, self.problem.b.memory_config
        memory = self.problem.memory if self.is_memory_given else DRAM_MEMORY_CONFIG
        if self.problem.batched_b or bias.layout is not Layout.TILE:
            return False
        if math.prod(bias.padded_shape[:-1]) != self.result.tile.height:
            return False
        if self.given or self.core_grid:
            return True
        return memory.buffer_type is BufferType.DRAM if a.is_sharded() else a == b == memory == DRAM_MEMORY_CONFIG


def linear(
    card: Card,
    a: CardTensor,
    b: CardTensor,
    bias: CardTensor | None,
    out: TensorSpec,
    config: ProgramConfig | None = None,
    compute: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    activation: Activation = _NONE,
) -> CardTensor:
    """The steps of `ttnn.linear`, for an op that is made of it."""
    problem = problem_of(a.spec, b.spec, bias.spec if bias else None, out, out.memory_config, compute, card.chip)
    return Product(problem, division_of(config) if config else None, core_grid, out.dims, out, activation)(
        card, a, b, bias
    )
