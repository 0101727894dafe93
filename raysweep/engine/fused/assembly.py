"""One-line operations whose plain forms compile badly, in PTX and, for the interpreter, in Triton.

LLVM packs a tile's comparisons into words only to unpack them, and keeps bf16 pairs apart in twice the
registers. That triples the cost of a mask and makes the kernels spill.
"""

import triton
import triton.language as tl

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)  # then all is in fp32

_AT_LEAST = tl.constexpr("{.reg .pred p; setp.ge.s32 p, $1, $2; selp.f32 $0, $3, 0.0, p;}")
_SET = tl.constexpr(
    "{.reg .pred p; .reg .b32 b; and.b32 b, $1, $2; setp.ne.b32 p, b, 0; selp.f32 $0, $3, $4, p;}"
)
_WIDEN = tl.constexpr("{.reg .b32 b; mov.b32 b, $2; shl.b32 $0, b, 16; and.b32 $1, b, 0xFFFF0000;}")


@triton.jit
def opaque(x: tl.tensor) -> tl.tensor:
    """x, with its origin hidden from the optimizer. It costs no instruction."""
    if INTERPRETED:
        return x
    else:
        return tl.inline_asm_elementwise(
            "mov.b32 $0, $1;", "=r,r", [x], x.dtype, True, 32 // x.dtype.primitive_bitwidth
        )


@triton.jit
def only(condition: tl.tensor, x: tl.tensor) -> tl.tensor:
    return opaque(tl.where(condition, x, 0.0))


@triton.jit
def if_at_least(number: tl.tensor, bound: tl.tensor, x: tl.tensor) -> tl.tensor:
    if INTERPRETED:
        return tl.where(number >= bound, x, 0.0)
    else:
        return tl.inline_asm_elementwise(_AT_LEAST, "=f,r,r,f", [number, bound, x], tl.float32, True, 1)


@triton.jit
def if_set(word: tl.tensor, bit: tl.tensor, x: tl.tensor, other: tl.tensor) -> tl.tensor:
    if INTERPRETED:
        return tl.where(word & bit != 0, x, other)
    else:
        return tl.inline_asm_elementwise(_SET, "=f,r,r,f,f", [word, bit, x, other], tl.float32, True, 1)


@triton.jit
def rounded(x: tl.tensor) -> tl.tensor:
    """To bf16."""
    if INTERPRETED or x.dtype == tl.bfloat16:
        return x
    else:
        return tl.inline_asm_elementwise("cvt.rn.bf16x2.f32 $0, $2, $1;", "=r,f,f", [x], tl.bfloat16, True, 2)


@triton.jit
def rectified(x: tl.tensor) -> tl.tensor:
    """ReLU, then to bf16."""
    if INTERPRETED:
        return tl.maximum(x, 0.0)
    else:
        return tl.inline_asm_elementwise(
            "cvt.rn.relu.bf16x2.f32 $0, $2, $1;", "=r,f,f", [x], tl.bfloat16, True, 2
        )


@triton.jit
def widened(x: tl.tensor) -> tl.tensor:
    """From bf16."""
    if INTERPRETED:
        return x
    else:
        return tl.inline_asm_elementwise(_WIDEN, "=f,=f,r", [x], tl.float32, True, 2)
