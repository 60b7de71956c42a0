"""Lanes: neighbouring floats that a kernel keeps in vector registers.

Numba vectorises only an innermost loop, and keeps no vector from one turn of an outer loop to the next. These few
operations let a kernel do that. LLVM turns them into whatever instructions the processor has.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import float32, intp, uint32, void
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

from .frames import F32
from .jit import Panels

PANEL = 32  # columns
# Two registers' worth. Numba stores a compiled kernel under these same features, so none meets another width.
LANES = PANEL if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else PANEL // 2
_FLOATS, _INT = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class _Lanes(numba.types.Type):
    pass


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
_LANES, _ROW = _Lanes("lanes"), float32[::1]


def aligned(*shape: int) -> np.ndarray:
    """Zeros that begin a cache line."""
    room = np.zeros(math.prod(shape) + PANEL, F32)
    return room[-room.ctypes.data % 64 // room.itemsize :][: math.prod(shape)].reshape(shape)


def in_panels(matrix: np.ndarray, padding: float = 0) -> Panels:
    """[panel, row, column], so that lanes are read in the order of memory. The layout suits any processor."""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % PANEL)), constant_values=padding)
    panels = aligned(padded.shape[1] // PANEL, len(matrix), PANEL)
    panels[:] = np.hsplit(padded, len(panels))
    return panels


def _operation(signature: Any) -> Callable[[Callable[..., ir.Value | None]], Any]:
    """Makes a function that writes LLVM's instructions into one that kernels call, without its builder."""

    def declare(write: Callable[..., ir.Value | None]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: object, packed: list[ir.Value]) -> ir.Value | None:
            given = zip(signature.args, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            return write(
                builder, *(context.make_array(k)(context, builder, v).data if k == _ROW else v for k, v in given)
            )

        return intrinsic(lambda _, *given: (signature.return_type(numba.types.StarArgTuple(signature.args)), generate))

    return declare


def _at(builder: ir.IRBuilder, row: ir.Value, first: ir.Value) -> ir.Value:
    return builder.bitcast(builder.gep(row, [first]), _FLOATS.as_pointer())


def _spread(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    first = builder.insert_element(_FLOATS(None), x, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=("nnan",) * (result != _FLOATS))


spread = _operation(_LANES(float32))(_spread)


@_operation(_LANES(_ROW, intp))
def load(builder: ir.IRBuilder, row: ir.Value, first: ir.Value) -> ir.Value:
    return builder.load(_at(builder, row, first), align=4)


@_operation(void(_ROW, intp, _LANES))
def store(builder: ir.IRBuilder, row: ir.Value, first: ir.Value, lanes: ir.Value) -> None:
    builder.store(lanes, _at(builder, row, first), align=4)


@_operation(_LANES(_LANES, _LANES, float32))
def plus_product(builder: ir.IRBuilder, total: ir.Value, lanes: ir.Value, x: ir.Value) -> ir.Value:
    return _call(builder, "fmuladd", _FLOATS, lanes, _spread(builder, x), total)


@_operation(_LANES(_LANES, _LANES))
def greater(builder: ir.IRBuilder, lanes: ir.Value, others: ir.Value) -> ir.Value:
    """In each lane. Where the first is NaN, it is the other."""
    return builder.select(builder.fcmp_ordered(">", lanes, others), lanes, others)


@_operation(float32(_LANES, float32))
def greatest_below(builder: ir.IRBuilder, lanes: ir.Value, x: ir.Value) -> ir.Value:
    """Minus infinity if no lane is below `x`."""
    kept = builder.select(builder.fcmp_ordered("<", lanes, _spread(builder, x)), lanes, _FLOATS([-math.inf] * LANES))
    return _call(builder, "vector.reduce.fmax", ir.FloatType(), kept)


@_operation(uint32(_LANES, float32))
def reaching(builder: ir.IRBuilder, lanes: ir.Value, x: ir.Value) -> ir.Value:
    """A bit for each lane that is `x` or more, the lowest for the first."""
    bits = builder.bitcast(builder.fcmp_ordered(">=", lanes, _spread(builder, x)), ir.IntType(LANES))
    return builder.zext(bits, _INT)


@_operation(intp(uint32))
def first_of(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """The first lane whose bit is set."""
    return builder.zext(builder.cttz(bits, cgutils.true_bit), cgutils.intp_t)
