"""The step for CPUs: libraries' matrix products, and between them loops that Numba compiles.

It has no autograd, so each operation has a backward pass of its own. The portable step is its oracle.
"""
