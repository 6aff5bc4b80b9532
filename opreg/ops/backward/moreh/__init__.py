"""The moreh ops: a family for training, whose members mostly take tiled bfloat16 and preallocated outputs."""
