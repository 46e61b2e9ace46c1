"""Two functions of the selected rows of a table, as PyTensor operations.

NUTS compiles every part of a model's log density. Written with PyTensor's own indexing, products
and Cholesky factor, these two take several times as long to compile as a whole ordinary model.
"""

import zlib
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented, grad_undefined
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.projection import DEPENDENT


class Combination(Op):  # type: ignore[misc]
    """(table, subset, weights) -> Σ weights[k] · table[subset[k]], over the filled slots."""

    __props__ = ()
    gufunc_signature = "(p,n),(k),(k)->(n)"

    @staticmethod
    def compute(table: Floats, subset: Ints, weights: Floats) -> Floats:
        """In NumPy, or compiled by numba."""
        total = np.zeros(table.shape[1])
        for slot in range(len(subset)):
            if subset[slot] >= len(table) or slot >= len(weights):
                raise IndexError("The subset does not fit the table or the coefficients.")
            if subset[slot] >= 0:
                total += weights[slot] * table[subset[slot]]
        return total

    def make_node(self, table: Any, subset: Any, weights: Any) -> Apply:
        """The result is as long as a row of the table."""
        inputs = [pt.as_tensor(x) for x in (table, subset, weights)]
        return Apply(self, inputs, [pt.dvector(shape=inputs[0].type.shape[1:])])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        """Without numba."""
        outputs[0][0] = self.compute(*inputs)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        """So that a shape needs no draw."""
        return [shapes[0][1:]]

    def pullback(self, inputs: list[Any], outputs: list[Any], gradients: list[Any]) -> list[Any]:
        """The gradient in the weights."""
        table, subset, _ = inputs
        slopes = (table[pt.maximum(subset, 0)] @ gradients[0]) * (subset >= 0)
        return [grad_not_implemented(self, 0, table), grad_undefined(self, 1, subset), slopes]


class LogVolume(Op):  # type: ignore[misc]
    """(table, subset, lengths) -> log |Gram matrix| / 2 of the selected rows times their lengths.

    The table's rows have unit length. If the selected ones are dependent, the result is -inf.
    """

    __props__ = ()
    gufunc_signature = "(p,n),(k),(p)->()"

    @staticmethod
    def compute(table: Floats, subset: Ints, lengths: Floats) -> Floats:
        """By Gram and Schmidt's method, in NumPy or compiled by numba."""
        size = 0
        while size < len(subset) and 0 <= subset[size] < len(table):
            size += 1
        basis, total = np.zeros((size, table.shape[1])), 0.0
        for slot in range(size):
            row = basis[slot]
            row += table[subset[slot]]
            for earlier in range(slot):
                row -= np.dot(basis[earlier], row) * basis[earlier]
            leftover = np.dot(row, row)
            if not leftover > DEPENDENT:
                return np.array(-np.inf)
            row /= np.sqrt(leftover)
            total += np.log(leftover) / 2 + np.log(lengths[subset[slot]])
        return np.array(total)

    def make_node(self, table: Any, subset: Any, lengths: Any) -> Apply:
        """The result is one number."""
        return Apply(self, [pt.as_tensor(x) for x in (table, subset, lengths)], [pt.dscalar()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        """Without numba."""
        outputs[0][0] = self.compute(*inputs)


def _for_numba(op: Combination | LogVolume, **_: Any) -> tuple[Any, int]:
    """The compiled function, and its version in PyTensor's cache."""
    return numba_njit(op.compute), zlib.crc32(op.compute.__code__.co_code)


register_funcify_default_op_cache_key(Combination)(_for_numba)
register_funcify_default_op_cache_key(LogVolume)(_for_numba)

combination, log_volume = Combination(), LogVolume()
