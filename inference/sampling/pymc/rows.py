"""Follow every element of a graph back to the one row of η that it reads.

The graph is run on arrays of cells in place of numbers. Indexing, stacking and reshaping move
cells about, and arithmetic makes new ones that remember their operands. An operation on cells of
two different rows is refused, so what comes through is proved to be a sum over rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)

from bayesieve.inference.sampling.pymc.dependence import (
    UNCHANGED,
    Unsupported,
    dependents,
    is_product,
    read_inputs,
)
from bayesieve.models.checks import Array
from bayesieve.models.pymc.distributions import Tensor

NO_ROW = -1

CELL = np.dtype([("step", "i8"), ("place", "i8"), ("row", "i8"), ("form", "i8")])
"""An element: the step that made it, its place in that step's output, and the row that it reads.

Cells of one form are the same expression of their own operands, so one loop computes them all.
"""

_LONGEST_SUM = 500
"""Elements of one row, such as classes, that are summed. The compiled code has a line for each."""


@dataclass(frozen=True, eq=False)
class Step:
    """η itself; a given tensor, which η does not change; or a scalar operation on cells."""

    given: Tensor | None = None
    op: Any = None
    operands: Sequence[Array] = ()  # flat cells
    dtypes: tuple[str, ...] = ()  # of the operands


def givens(outputs: Sequence[Tensor], eta: Tensor) -> list[Tensor]:
    """The tensors that η does not change, and that meet those that it does."""
    varying = dependents(outputs, [eta])
    nodes = [node for node in toposort(outputs) if node.outputs[0] in varying]
    return list(dict.fromkeys(x for node in nodes for x in node.inputs if x not in varying))


class Tracer:
    """`values` holds the `givens` at one point. Those in `moving` change from draw to draw."""

    def __init__(self, eta: Tensor, values: dict[Tensor, Any], moving: set[Tensor]) -> None:
        self.eta, self.values, self.moving = eta, values, moving
        self.steps: list[Step] = []
        self.forms = 0
        self.cells = {eta: self._new(Step(), np.arange(eta.type.shape[0]), 0)}

    def trace(self, outputs: Sequence[Tensor]) -> list[Array]:
        """The flat cells of each output that read a row."""
        varying = dependents(outputs, [self.eta])
        for node in toposort(outputs):
            if not varying.isdisjoint(read_inputs(node)):
                self.cells[node.outputs[0]] = np.asarray(self._run(node), CELL)
        flat = [self.cells[output].ravel() for output in outputs if output in varying]
        return [cells[cells["row"] != NO_ROW] for cells in flat]

    def _new(self, step: Step, rows: Array, forms: Array | int) -> Array:
        cells = np.empty(rows.shape, CELL)
        cells["step"], cells["place"] = len(self.steps), np.arange(rows.size).reshape(rows.shape)
        cells["row"], cells["form"] = rows, self.forms + forms
        self.steps.append(step)
        self.forms += int(np.max(forms, initial=0)) + 1
        return cells

    def _of(self, variable: Tensor) -> Array:
        if variable not in self.cells:
            rows = np.full(np.shape(self.values[variable]), NO_ROW)
            self.cells[variable] = self._new(Step(given=variable), rows, 0)
        return self.cells[variable]

    def _fixed(self, variables: Sequence[Tensor]) -> list[Any]:
        """The values of indices or shapes."""
        if any(x not in self.values or x in self.moving for x in variables):
            raise Unsupported(
                "it is indexed by a variable of the model. Choose among values with pm.math.switch"
            )
        return [self.values[x] for x in variables]

    def _apply(self, op: Any, operands: Sequence[Array], dtypes: Sequence[str]) -> Array:
        operands = np.broadcast_arrays(*operands)
        rows = _common_row(np.stack([cells["row"] for cells in operands]))
        forms = np.zeros(rows.size, np.int64)
        for cells in operands:
            forms = np.unique(forms * self.forms + cells["form"].ravel(), return_inverse=True)[1]
        step = Step(op=op, operands=[cells.ravel() for cells in operands], dtypes=tuple(dtypes))
        return self._new(step, rows, forms.reshape(rows.shape))

    def _binary(self, op: Any, dtype: str = "float64") -> Callable[[Array, Array], Array]:
        return lambda a, b: self._apply(op, [a, b], [dtype, dtype])

    def _run(self, node: Apply) -> Array:
        op, inputs = node.op, node.inputs
        if isinstance(op, Elemwise) and len(node.outputs) == 1:
            operands = [self._of(x) for x in inputs]
            if isinstance(op.scalar_op, ps.Second):
                return np.broadcast_arrays(*operands)[1]
            return self._apply(op.scalar_op, operands, [x.dtype for x in inputs])
        if isinstance(op, CAReduce):
            cells = self._of(inputs[0])
            axes = range(cells.ndim) if op.axis is None else op.axis
            cells = np.moveaxis(cells, axes, range(len(axes)))
            parts = _short(cells.reshape(-1, *cells.shape[len(axes) :]))
            return reduce(self._binary(op.scalar_op, inputs[0].dtype), parts)
        if isinstance(op, CumOp):
            parts = _short(np.moveaxis(self._of(inputs[0]), op.axis, 0))
            combine = self._binary(ps.add if op.mode == "add" else ps.mul)
            running: list[Array] = list(accumulate(parts, combine))
            return np.stack(running, op.axis)
        if is_product(node):
            left = _short(np.moveaxis(self._of(inputs[0]), -1, 0)[..., None])
            right = _short(np.moveaxis(self._of(inputs[1]), -2, 0)[..., None, :])
            return reduce(self._binary(ps.add), map(self._binary(ps.mul), left, right, strict=True))
        if isinstance(op, IncSubtensor | AdvancedIncSubtensor):
            return self._updated(node)
        return self._rearranged(node)

    def _rearranged(self, node: Apply) -> Array:
        op, (first, *rest) = node.op, node.inputs
        if isinstance(op, UNCHANGED):
            return self._of(first)
        if isinstance(op, DimShuffle):
            cells = self._of(first)
            shape = [1 if axis == "x" else cells.shape[axis] for axis in op.new_order]
            return cells.transpose([*op.shuffle, *op.drop]).reshape(shape)
        if isinstance(op, Reshape):
            return self._of(first).reshape(*self._fixed(rest))
        if isinstance(op, Alloc):
            return np.broadcast_to(self._of(first), [int(size) for size in self._fixed(rest)])
        if isinstance(op, MakeVector):
            return np.stack([self._of(x) for x in node.inputs])
        if isinstance(op, Join):
            return np.concatenate([self._of(x) for x in node.inputs], op.axis)
        if isinstance(op, Subtensor | AdvancedSubtensor):
            cells = self._of(first)
            places = _performed(node, _places(cells), *self._fixed(rest))
            return np.asarray(cells.ravel()[places.astype(np.int64)])
        name = type(getattr(op, "core_op", op)).__name__
        raise Unsupported(
            f"it passes through the operation {name}, which is not known to keep rows apart"
        )

    def _updated(self, node: Apply) -> Array:
        """x[indices] = y, or x[indices] += y."""
        x, y = (self._of(variable) for variable in node.inputs[:2])
        indices, result = self._fixed(node.inputs[2:]), x.copy()
        if _performed(node, np.zeros(x.shape), np.ones(y.shape), *indices).max(initial=0) > 1:
            raise Unsupported("several of its values are added into one, which couples rows")
        sources = _performed(node, np.zeros(x.shape), _places(y) + 1, *indices).astype(np.int64)
        new = y.ravel()[sources[sources > 0] - 1]
        if not node.op.set_instead_of_inc:
            new = self._binary(ps.add)(x[sources > 0], new)
        result[sources > 0] = new
        return result


def _places(cells: Array) -> Array:
    return np.arange(float(cells.size)).reshape(cells.shape)


def _performed(node: Apply, *inputs: Any) -> Array:
    storage: list[list[Any]] = [[None]]
    node.op.perform(node, list(inputs), storage)
    return np.asarray(storage[0][0])


def _common_row(rows: Array) -> Array:
    """The row that the cells along the first axis read."""
    common = np.asarray(rows.max(axis=0, initial=NO_ROW))
    others = (rows != NO_ROW) & (rows != common)
    if others.any():
        first = np.unravel_index(others.argmax(), rows.shape)
        raise Unsupported(
            f"its values in rows {rows[first]} and {common[first[1:]]} meet in one expression, "
            "which couples rows"
        )
    return common


def _short(cells: Array) -> list[Array]:
    """The cells along the first axis, which are about to be combined."""
    _common_row(cells["row"])
    if not 0 < len(cells) <= _LONGEST_SUM:
        raise Unsupported(f"one row of it enters a sum of {len(cells):,} values")
    return [cells[place, ...] for place in range(len(cells))]
