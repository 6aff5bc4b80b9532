"""Draws random calls like those of cases.jsonl, to be run on TT-NN: python -m tests.parity.draw SEED."""

import json
import math
import random
import sys

UNARY = "relu sqrt sin square erf silu exp tanh abs neg bitwise_not floor logical_not eqz log sigmoid"
BINARY = "add lt subtract divide bitwise_and multiply eq ne minimum logical_and maximum gt squared_difference"
DTYPES = {"bfloat16": 66, "bfloat8_b": 12, "float32": 8, "int32": 6, "uint32": 5, "bfloat4_b": 3}
COUNTS = {
    "unary": 200,
    "binary": 300,
    "ternary": 60,
    "reduction": 200,
    "movement": 445,
    "matmul": 160,
    "network": 155,
    "optional": 70,
    "sharding": 70,
}


class Draw(random.Random):
    def pick(self, words):
        return self.choice(words.split())

    def chance(self, share):
        return self.random() < share

    def side(self):
        return self.choices([64, 32, 96, 33, 7, 1, 0, self.randint(2, 130)], [24, 22, 12, 11, 11, 10, 1, 9])[0]

    def shape(self, least=0):
        rank = self.choices(range(least, 6), [9, 11, 18, 22, 30, 10][least:])[0]
        return [self.randint(1, 3) for _ in range(rank - 2)] + [self.side() for _ in range(min(rank, 2))]

    def kind(self):
        (dtype,) = self.choices(list(DTYPES), DTYPES.values())
        layout = "rm" if not dtype.endswith("_b") and self.chance(0.18) else "tile"
        return dtype, layout, "l1" if self.chance(0.25) else "dram"

    def tensor(self, shape, kind=None):
        return f"T({list(shape)}, {', '.join(map(repr, kind or self.kind()))})"

    def memory(self):
        return f", memory_config=ttnn.{self.pick('L1 DRAM')}_MEMORY_CONFIG" if self.chance(0.25) else ""

    def dim(self, shape):
        return self.randrange(-len(shape), len(shape))

    def partner(self, shape):
        """A shape to broadcast against: mostly equal or compatible, sometimes not."""
        choices = [shape, shape[-1:], [1 if self.chance(0.5) else size for size in shape[1:]]]
        return self.choices([*choices, [*shape[:-1], shape[-1] + 5] if shape else []], [55, 15, 20, 10])[0]

    def unary(self):
        return (
            f"ttnn.{self.pick(UNARY + ' reciprocal cos gelu sign rsqrt')}({self.tensor(self.shape())}{self.memory()})"
        )

    def binary(self):
        shape, kind = self.shape(), self.kind()
        other = self.tensor(self.partner(shape), kind if self.chance(0.7) else None)
        second = self.pick("2 0.5") if self.chance(0.2) else other
        return f"ttnn.{self.pick(BINARY)}({self.tensor(shape, kind)}, {second}{self.memory()})"

    def ternary(self):
        shape, kind = self.shape(2), self.kind()
        operands = ", ".join(self.tensor(each, kind) for each in (shape, self.partner(shape), shape))
        return f"ttnn.{self.pick('where where addcmul lerp')}({operands})"

    def reduction(self):
        name, shape = self.pick("std var argmax cumsum sum sum min max mean"), self.shape(1)
        keep = "" if name == "cumsum" else self.choice(["", ", keepdim=True", ", keepdim=False"])
        return f"ttnn.{name}({self.tensor(shape)}, dim={self.dim(shape)}{keep})"

    def movement(self):
        name = self.pick(
            "repeat unsqueeze to_layout typecast transpose pad squeeze slice chunk" + " permute concat reshape" * 2
        )
        shape, kind = self.shape(1), self.kind()
        volume, dim = math.prod(shape), self.dim(shape)
        if name == "concat":
            sizes = [self.choice([0, 1, 7, 32, 33, 64]) for _ in range(self.randint(1, 3))]
            parts = [[size if i == dim % len(shape) else each for i, each in enumerate(shape)] for size in sizes]
            return f"ttnn.concat([{', '.join(self.tensor(part, kind) for part in parts)}], dim={dim % len(shape)})"
        starts = [self.choice([0, 0, size // 2]) for size in shape]
        ends = [self.choice([size, size, self.randint(start, size)]) for start, size in zip(starts, shape, strict=True)]
        arguments = {
            "repeat": [self.choice([1, 1, 2, 3]) for _ in shape],
            "unsqueeze": self.randint(-len(shape) - 1, len(shape) + 1),
            "to_layout": f"ttnn.{self.pick('ROW_MAJOR TILE')}_LAYOUT",
            "typecast": f"ttnn.{self.pick('bfloat16 float32 bfloat8_b int32 uint32 uint16')}",
            "permute": tuple(self.sample(range(len(shape)), len(shape))),
            "transpose": f"{dim}, {self.dim(shape)}",
            "reshape": self.choice(
                [[-1], shape[::-1], [1, *shape], [volume, 1], [-1, shape[-1]], [*shape[:-1], shape[-1] + 1]]
            ),
            "pad": f"{[(self.choice([0, 0, 0, 0, 2]), self.choice([0, 0, 3, 32])) for _ in shape]}, 1.5",
            "squeeze": dim,
            "slice": f"{starts}, {ends}",
            "chunk": f"2, {dim % len(shape)}",
        }
        return f"ttnn.{name}({self.tensor(shape, kind)}, {arguments[name]})"

    def matmul(self):
        left, columns = self.shape(2), self.choice([1, 32, 50, 64, 96])
        inner = left[-1] + self.chance(0.08)
        batch = self.choice([[], [], left[:-2], [1] * len(left[:-2]), [2] * len(left[:-2])])
        kind, extra = (
            self.kind(),
            self.memory() or self.choice(["", "", ", dtype=ttnn.float32", ", dtype=ttnn.bfloat8_b"]),
        )
        if self.chance(0.63):
            return f"ttnn.matmul({self.tensor(left)}, {self.tensor([*batch, inner, columns], kind)}{extra})"
        weight, bias = self.tensor([inner, columns], kind), self.tensor([1, columns], kind)
        return f"ttnn.linear({self.tensor(left)}, {weight}, bias={bias}{extra})"

    def network(self):
        name, shape = self.pick("attention rms_norm layer_norm embedding softmax"), self.shape(2)
        if name == "softmax":
            return f"ttnn.softmax({self.tensor(shape)}, dim={self.dim(shape)})"
        if name == "embedding":
            ids = self.tensor(
                [self.randint(1, 2), self.choice([5, 32, 64])], (self.pick("uint32 uint32 int32 float32"), "rm", "dram")
            )
            table = self.tensor(
                [100, self.choice([32, 48, 64])], (self.pick("bfloat16 bfloat16 float32"), self.pick("rm tile"), "dram")
            )
            return f"ttnn.embedding({ids}, {table}{self.choice(['', ', layout=ttnn.TILE_LAYOUT'])})"
        if name == "attention":
            batch, length, size = self.randint(1, 2), self.choice([32, 50, 64]), self.choice([32, 40, 64])
            kind = self.pick("bfloat16 bfloat16 bfloat8_b float32"), "tile", "dram"
            heads = self.choice([4, 2, 3])
            operands = ", ".join(self.tensor([batch, count, length, size], kind) for count in (4, heads, heads))
            return f"ttnn.transformer.scaled_dot_product_attention({operands}, is_causal=True)"
        weight = f", weight={self.tensor([1, shape[-1]], ('bfloat16', 'tile', 'dram'))}" if self.chance(0.5) else ""
        return f"ttnn.{name}({self.tensor(shape)}, epsilon=1e-5{weight})"

    def optional(self):
        name = self.pick("add_bw sub_bw mul_bw div_bw where_bw exp_bw composite_example_multiple_return moreh")
        x, flags = (
            f"T({[self.randint(1, 3), self.randint(1, 3), self.side(), self.side()]})",
            [self.chance(0.6) for _ in range(3)],
        )
        if name == "moreh":
            rows, inner, outer = (self.choice([32, 33, 64]) for _ in range(3))
            shapes = {"input_grad": [rows, inner], "weight_grad": [outer, inner], "bias_grad": [1, outer]}
            grads = "".join(
                f", {key}=T({shape})" for (key, shape), flag in zip(shapes.items(), flags, strict=True) if flag
            )
            operands = f"T({[rows, outer]}), T({[rows, inner]}), T({[outer, inner]})"
            return f"ttnn.moreh_linear_backward({operands}, are_required_outputs={flags}, bias=T({[1, outer]}){grads})"
        if name.startswith("composite"):
            return f"ttnn.{name}({x}, {flags[0]}, {flags[1]})"
        if name == "exp_bw":
            return f"ttnn.exp_bw({x}, {x})"
        return f"ttnn.{name}({', '.join([x] * (4 if name == 'where_bw' else 3))}, are_required_outputs={flags[:2]})"

    def sharding(self):
        shape = [1, 1, self.choice([64, 96, 128, 256, 512]), self.choice([64, 96, 128, 256])]
        config = f"sharded({shape}, {self.pick('1 1 2 4')}, {self.pick('1 2 4')}, {self.pick('HEIGHT WIDTH BLOCK')!r})"
        x = f"ttnn.to_memory_config(T({shape}, {self.pick('bfloat16 bfloat8_b')!r}), {config})"
        return self.choice(
            [x, f"ttnn.relu({x})", f"ttnn.add({x}, {x})", f"ttnn.to_memory_config({x}, ttnn.DRAM_MEMORY_CONFIG)"]
        )


if __name__ == "__main__":
    draw = Draw(int(sys.argv[1]))
    for group, count in COUNTS.items():
        for _ in range(count):
            print(json.dumps({"group": group, "call": getattr(draw, group)()}))
