"""Which parts of a PyTensor graph depend on a variable, and whether they do so linearly."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import pytensor.scalar as ps
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayesieve.models.pymc.distributions import Tensor

UNCHANGED = ViewOp | DeepCopyOp | SpecifyShape
"""Operations that return their first input."""

_REARRANGED = UNCHANGED | DimShuffle | Reshape | Alloc | Subtensor | AdvancedSubtensor


class Unsupported(Exception):
    """Why a graph cannot be read row by row. The message completes a sentence about the term."""


def scalar_op(node: Apply) -> object:
    """What an elementwise operation does to each element; None for any other operation."""
    return None if hasattr(node.op, "axis") else getattr(node.op, "scalar_op", None)


def is_product(node: Apply) -> bool:
    """Whether this is a product of matrices, or of stacks of them."""
    return isinstance(getattr(node.op, "core_op", node.op), Dot)


def read_inputs(node: Apply) -> list[Tensor]:
    """The inputs whose values matter, and not only their shapes."""
    if isinstance(node.op, Shape | Shape_i):
        return []
    return list(node.inputs[1:] if isinstance(scalar_op(node), ps.Second) else node.inputs)


def dependents(
    outputs: Sequence[Tensor], sources: Iterable[Tensor], blockers: Iterable[Tensor] = ()
) -> set[Tensor]:
    """The sources, and all that their values change on the way to the outputs."""
    found = set(sources)
    for node in toposort(outputs, blockers=[*found, *blockers]):
        if not found.isdisjoint(read_inputs(node)):
            found.update(node.outputs)
    return found


def reads(outputs: Sequence[Tensor], sources: Iterable[Tensor]) -> bool:
    """Whether the value of any source changes any output."""
    return not dependents(outputs, sources).isdisjoint(outputs)


def rebuilt(
    graphs: Sequence[Tensor],
    replacements: Mapping[Tensor, Tensor],
    change: Callable[[Apply, list[Tensor]], list[Tensor] | None] = lambda node, inputs: None,
) -> list[Tensor]:
    """The graphs with the replacements, and with each node's outputs that `change` gives.

    What stays the same is not copied. PyTensor's `graph_replace` copies every output, so a
    variable and the likelihood that reads it would no longer be connected.
    """
    new = dict(replacements)
    for node in toposort(graphs, blockers=list(replacements)):
        inputs = [new.get(x, x) for x in node.inputs]
        outputs = change(node, inputs)
        if outputs is None and any(x in new for x in node.inputs):
            outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
        if outputs is not None:
            new.update(zip(node.outputs, outputs, strict=True))
    return [new.get(graph, graph) for graph in graphs]


def coefficients(node: Apply, varying: set[Tensor], mixing: bool) -> list[Tensor] | None:
    """What sets the slopes of a node that is affine in its varying inputs; None if it is not.

    Without `mixing`, each element of its output must also read at most one varying element.
    """
    op, scalar = node.op, scalar_op(node)
    places = [place for place, x in enumerate(node.inputs) if x in varying]
    others = [x for x in node.inputs if x not in varying]
    if len(places) > 1 and not mixing:
        return None
    if isinstance(scalar, ps.Add | ps.Sub | ps.Neg | ps.Identity):
        return []
    if isinstance(op, Join | MakeVector) or (mixing and isinstance(op, Sum | CumOp)):
        return None if getattr(op, "mode", "add") != "add" else []
    multiplies = isinstance(scalar, ps.Mul) or (mixing and is_product(node))
    takes_first = isinstance(scalar, ps.TrueDiv) or isinstance(op, _REARRANGED)
    return others if (multiplies and len(places) == 1) or (takes_first and places == [0]) else None


def affine_coefficients(output: Tensor, sources: Iterable[Tensor]) -> list[Tensor] | None:
    """What sets the slopes of an output that is affine in all sources together; else None."""
    varying, found = dependents([output], sources), []
    for node in toposort([output]):
        if not varying.isdisjoint(read_inputs(node)):
            own = coefficients(node, varying, mixing=True)
            if own is None:
                return None
            found += own
    return found
