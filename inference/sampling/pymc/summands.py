"""A log density as a list of tensors whose elements add up to it, in a few plain operations."""

from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.math import All, Sum

from bayesieve.inference.sampling.pymc.dependence import (
    UNCHANGED,
    dependents,
    is_product,
    reads,
    rebuilt,
    scalar_op,
)
from bayesieve.models.pymc.distributions import Tensor

REWRITES = "lower_xtensor", "canonicalize", "stabilize", "specialize"
"""PyTensor's own, which keep expressions such as log(sigmoid(x)) finite far out."""


def summands(logs: list[Tensor], source: Tensor, check_bounds: bool) -> list[Tensor]:
    """Tensors whose elements add up to the sum of `logs`, but for what `source` does not change.

    PyMC checks a parameter's range in all rows at once. Here each row has a summand for that,
    which is -inf where the check fails.
    """
    limits: list[Tensor] = []

    def opened(node: Apply, inputs: list[Tensor]) -> list[Tensor] | None:
        if isinstance(node.op, CheckParameterValue) and not check_bounds:
            return inputs[:1]
        if isinstance(node.op, CheckAndRaise):
            return _unchecked(node, inputs, source, limits)
        is_solve = isinstance(getattr(node.op, "core_op", node.op), SolveBase)
        return _as_product(node, inputs) if is_solve and not reads(inputs[:1], [source]) else None

    def inlined(node: Apply, inputs: list[Tensor]) -> list[Tensor] | None:
        if not isinstance(node.op, OpFromGraph):
            return opened(node, inputs)
        inner = node.op.fgraph.unfreeze()
        return rebuilt(inner.outputs, dict(zip(inner.inputs, inputs, strict=True)), inlined)

    logs = rebuilt(logs, {}, opened)
    varying = dependents(logs, [source])
    parts = [part for log in logs for part in _parts(log, varying)] + limits
    limits.clear()
    return rebuilt(rewrite_graph(parts, include=REWRITES, clone=True), {}, inlined) + limits


def _unchecked(
    node: Apply, inputs: list[Tensor], source: Tensor, limits: list[Tensor]
) -> list[Tensor]:
    """The checked value. The conditions that `source` changes are added to `limits`."""
    value, fixed = inputs[0], []
    for condition in (part for whole in inputs[1:] for part in _conditions(whole)):
        if reads([condition], [source]):
            limits.append(pt.switch(condition, 0.0, -np.inf))
        else:
            fixed.append(pt.all(condition))
    if not fixed:
        return [value]
    if getattr(node.op, "can_be_replaced_by_ninf", False):
        return [pt.switch(pt.all(fixed), value, -np.inf).astype(value.dtype)]
    return [value if reads([value], [source]) else node.op(value, *fixed)]


def _conditions(whole: Tensor) -> Iterator[Tensor]:
    """Tensors whose elements are all true just if those of `whole` are."""
    node = whole.owner
    if node is not None and isinstance(node.op, All | MakeVector | ScalarFromTensor):
        for part in node.inputs:
            yield from _conditions(part)
    else:
        yield pt.as_tensor(whole)


def _as_product(node: Apply, inputs: list[Tensor]) -> list[Tensor]:
    """A⁻¹b as a product with the inverse, as within each row of a multivariate normal."""
    op, (matrix, b) = getattr(node.op, "core_op", node.op), inputs
    solve = type(op)(**op._props_dict() | {"b_ndim": 2})
    inverse = pt.vectorize(solve, "(m,m),(m,n)->(m,n)")(matrix, pt.eye(matrix.shape[-1]))
    return [(inverse @ b[..., None]).squeeze(-1) if op.b_ndim == 1 else inverse @ b]


def _parts(log: Tensor, varying: set[Tensor]) -> list[Tensor]:
    """Undo the sums with which a potential ends, and carry their weights inside."""
    if log not in varying or log.owner is None:
        return [log] if log in varying else []
    node, scalar = log.owner, scalar_op(log.owner)
    if isinstance(node.op, Sum | DimShuffle | UNCHANGED) or isinstance(scalar, ps.Identity):
        return _parts(node.inputs[0], varying)
    if not all(log.type.broadcastable):
        return [log]
    inner = [x for x in node.inputs if x in varying]
    others = [x.sum() for x in node.inputs if x not in varying]
    if isinstance(scalar, ps.Add):
        return [part for x in inner for part in _parts(x, varying)]
    if isinstance(scalar, ps.Sub | ps.Neg):
        added = _parts(node.inputs[0], varying) if isinstance(scalar, ps.Sub) else []
        return added + [-part for part in _parts(node.inputs[-1], varying)]
    if isinstance(scalar, ps.Mul) and len(inner) == 1:
        return [pt.mul(part, *others) for part in _parts(inner[0], varying)]
    if isinstance(scalar, ps.TrueDiv) and node.inputs[1] not in varying:
        return [part / others[0] for part in _parts(inner[0], varying)]
    return [node.inputs[0] * node.inputs[1].mT] if is_product(node) else [log]
