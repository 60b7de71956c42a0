"""Matrix products in 8-bit integers, which a processor does at twice the speed of floats or more.

Each row has a scale of its own, so its result does not depend on the other rows of its batch.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .frames import F32
from .jit import Bytes, IndexMatrix, Matrix, Vector, kernel
from .runtime import load_onnx

_ZERO = 128
_HEAVIEST = 63  # of a weight: without VNNI, x86 adds two products in 16 bits
_CELLS = 300_000  # of a result that are made at once, so that they stay in the processor's cache


def rounded(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`weights` [output, input] as whole numbers of each output's step; and those steps."""
    steps = np.maximum(np.abs(weights).max(axis=1), 1e-20).astype(F32) / F32(_HEAVIEST)
    return np.rint(weights / steps[:, None]).astype(np.int8), steps


class Product:
    """`rows @ weights.T + bias`, for `weights` [output, input]."""

    def __init__(self, weights: np.ndarray, bias: np.ndarray | None) -> None:
        whole, self._steps = rounded(weights)
        self._bias = np.zeros(len(weights), F32) if bias is None else np.array(bias, F32)
        constants = {"weights": whole.T, "zero": np.array(_ZERO, np.uint8)}
        graph = helper.make_graph(
            [helper.make_node("MatMulInteger", ["rows", *constants], ["sums"])],
            "product",
            [helper.make_tensor_value_info("rows", TensorProto.UINT8, None)],
            [helper.make_tensor_value_info("sums", TensorProto.INT32, None)],
            [numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        self._session = load_onnx(model.SerializeToString(), arena=False)

    def __call__(self, rows: Matrix) -> Matrix:
        out, at_once = np.empty((len(rows), len(self._bias)), F32), _CELLS // len(self._bias) + 1
        for first in range(0, len(rows), at_once):
            some = rows[first : first + at_once]
            whole, steps = np.empty(some.shape, np.uint8), np.empty(len(some), F32)
            _round(some, some.view(np.int32), whole, steps)
            (sums,) = self._session.run(None, {"rows": whole})
            _restore(sums, steps, self._steps, self._bias, out[first : first + at_once])
        return out


@kernel
def _round(rows: Matrix, bits: IndexMatrix, whole: Bytes, steps: Vector) -> None:
    """The largest magnitude is found among the floats' `bits`, since integers' maxima are vectorised."""
    for r in range(len(rows)):
        largest = np.int32(1 << 24)
        for c in range(rows.shape[1]):
            largest = max(largest, np.int32(bits[r, c] & 0x7FFFFFFF))
        steps[r] = np.int32(largest).view(F32) / F32(_ZERO - 1)
        gain = F32(1) / steps[r]
        for c in range(rows.shape[1]):
            whole[r, c] = np.int32(rows[r, c] * gain + F32(_ZERO + 0.5))


@kernel
def _restore(sums: IndexMatrix, row_steps: Vector, column_steps: Vector, bias: Vector, out: Matrix) -> None:
    for r in range(len(sums)):
        step = row_steps[r]
        for c in range(sums.shape[1]):
            out[r, c] = F32(sums[r, c]) * step * column_steps[c] + bias[c]
