"""The training step as Triton kernels, for all slots of a cohort at once.

A program takes whole tiles of one slot through a whole block. What is cheap to compute again is not stored,
no gradient of a matrix is ever written out, and there are no atomics: a trial's numbers depend neither on its
slot nor on its neighbours. Each file holds one kind of block: its kernels, then their launches.
"""
