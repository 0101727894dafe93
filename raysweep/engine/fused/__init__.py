"""The training step as Triton kernels, for all slots of a cohort at once.

A step is six launches (see `program`). In five, a program takes one tile through a whole stack, or through
the loss, with its rows in registers. In the sixth, a program sums one piece of one slot's gradient over its
tiles and applies AdamW to it, so no matrix's gradient is ever written out. There are no atomics: a trial's
numbers depend neither on its slot nor on its neighbours.

`attention`, `feedforward`, `norm`, `embedding` and `output` each hold all passes of one kind of block.
"""
