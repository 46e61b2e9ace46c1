"""Traced cells as a compiled log-likelihood, which the kernels call as they do a family's.

Its `data` is one row of numbers: first a unit for each row of η, by which η is multiplied; then
what the loops read, copied from the given tensors in the order in which they read it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
import pytensor.scalar as ps
from numba.core.errors import NumbaError
from numba.extending import intrinsic
from pytensor.link.numba.dispatch import numba_funcify

from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.likelihood import LOG_LIKELIHOOD, call_log_likelihood
from bayesieve.inference.sampling.pymc.arithmetic import Jet, Writer
from bayesieve.inference.sampling.pymc.dependence import Unsupported
from bayesieve.inference.sampling.pymc.rows import Step
from bayesieve.models.checks import Array, Floats, Ints, listing
from bayesieve.models.pymc.distributions import Tensor

_MOST_UNROLLED = 16
"""If every row has the same few cells, such as one for each class, they share one pass."""

_LEAST_CURVE, _MOST_CURVE = 1e-12, 1e100
"""A row's curvature, as a share of 1/φ, stays where the kernels can factor a sum of them."""

_SOURCE = """\
def log_likelihood(data, noise, parameters, eta, slope, curve):
    d, total = data[0], 0.0
    for i in range(len(eta)):
        slope[i] = curve[i] = 0.0
{}
    return finish(total, noise, slope, curve)
"""


@dataclass(frozen=True)
class Program:
    """The source of a log-likelihood. Unlike an address, it means the same in every process."""

    source: str
    borrowed: tuple[tuple[Any, tuple[str, ...]], ...]

    def compile(self) -> None:
        """Now, so that an operation which numba cannot run is named."""
        try:
            _compiled(self)
        except (NumbaError, NotImplementedError) as error:
            names = listing(dict.fromkeys(str(op) for op, _ in self.borrowed))
            raise Unsupported(f"numba cannot compile one of its operations: {names}") from error

    @property
    def address(self) -> int:
        """Of the compiled function. Each process compiles a program once."""
        return int(_compiled(self).address)


@dataclass(frozen=True, eq=False)
class Copy:
    """data[start : start + len(places)] = given.ravel()[places]."""

    given: Tensor
    places: Ints
    start: int

    def write(self, data: Floats, value: Array) -> None:
        """From a value of the given tensor."""
        data[0, self.start : self.start + len(self.places)] = np.take(value, self.places)


class Loops:
    """The program that sums the cells, its `data` but for the givens, and where those go."""

    def __init__(self, steps: list[Step], cells: list[Array], rows: int) -> None:
        self._steps, self._writer, self._blocks = steps, Writer(), [np.ones(rows)]
        self.copies: list[Copy] = []
        by_rows = defaultdict(list)
        for group in (group for output in cells for group in _groups(output)):
            by_rows[group["row"].tobytes()].append(group)
        body = "\n".join(self._loop(groups) for groups in by_rows.values())
        self.program = Program(_SOURCE.format(body), tuple(self._writer.borrowed))
        self.data = np.concatenate(self._blocks)[None]

    def _room(self, values: Array) -> int:
        start = sum(map(len, self._blocks))
        self._blocks.append(values)
        return start

    def _loop(self, groups: list[Array]) -> str:
        """One pass, over groups of cells that read the same rows in the same order."""
        rows, writer, first = groups[0]["row"], self._writer, len(self._writer.lines)
        row = f"{rows[0]} + i" if (np.diff(rows) == 1).all() else f"int(d[{self._room(rows)} + i])"
        known: dict[tuple[int, bytes], Jet] = {}
        total = writer.add(*(self._jet(group, known) for group in groups))
        lines = [
            f"row = {row}",
            "unit = d[row]",
            "x = unit * eta[row]",
            *writer.lines[first:],
            f"total += {total.value}",
            f"slope[row] += {total.first}",
            f"curve[row] -= {total.second}",
        ]
        return "\n        ".join([f"    for i in range({len(rows)}):", *lines])

    def _jet(self, cells: Array, known: dict[tuple[int, bytes], Jet]) -> Jet:
        """Write the lines that compute cells of one form."""
        number, places = int(cells["step"][0]), cells["place"]
        step, key = self._steps[number], (number, places.tobytes())
        if key in known:
            return known[key]
        if step.op is not None:
            operands = [self._jet(operand[places], known) for operand in step.operands]
            known[key] = self._writer.apply(step.op, operands, step.dtypes)
        elif step.given is not None:
            shared = (places == places[0]).all()
            places = places[:1] if shared else places
            start = self._room(np.zeros(len(places)))
            self.copies.append(Copy(step.given, places.copy(), start))
            known[key] = Jet(self._writer.let(f"d[{start}]" if shared else f"d[{start} + i]"))
        else:
            known[key] = Jet("x", "unit")
        return known[key]


def _groups(cells: Array) -> Iterator[Array]:
    """The cells by form, each group in the order of its rows."""
    for form in np.unique(cells["form"]):
        group = cells[cells["form"] == form]
        group = group[np.argsort(group["row"], kind="stable")]
        counts = np.unique(group["row"], return_counts=True)[1]
        is_even = (counts == counts[0]).all() and counts[0] <= _MOST_UNROLLED
        yield from group.reshape(-1, counts[0] if is_even else 1).T


@intrinsic  # type: ignore[untyped-decorator]
def _select(context: Any, test: Any, a: Any, b: Any) -> Any:
    """`a if test else b` without a branch, which numba would be slow to compile."""
    signature = numba.float64(numba.boolean, numba.float64, numba.float64)
    return signature, lambda context, builder, signature, values: builder.select(*values)


@kernel
def _finish(total: float, noise: float, slope: Floats, curve: Floats) -> float:
    """Make the curvatures positive, and count what is beyond floating point as impossible.

    Where a row is convex, as in the tail of Student's t, the size of its curvature sends Newton's
    step about to its mode. Where it is straight, its squared slope stands in, as in Fisher's
    information.
    """
    for i in range(len(slope)):
        size = abs(curve[i]) if curve[i] != 0 else slope[i] ** 2
        if not (size * noise < _MOST_CURVE and abs(slope[i]) < math.inf):
            slope[i] = size = 0.0
        curve[i] = max(size, _LEAST_CURVE / noise)
    # Not math.isfinite: numba takes it from x - x, which a kernel may simplify to 0.
    return total if total < math.inf else -math.inf


@cache  # which also keeps the code that an address points to
def _compiled(program: Program) -> Any:
    names = {"math": math, "np": np, "select": _select, "finish": _finish}
    for number, (op, dtypes) in enumerate(program.borrowed):
        node = op.make_node(*(ps.get_scalar_type(dtype)() for dtype in dtypes))
        names[f"borrowed{number}"] = numba_funcify(op, node=node)
    exec(program.source, names)  # the source holds only this module's words, and numbers
    return numba.cfunc(LOG_LIKELIHOOD, error_model="numpy")(names["log_likelihood"])


@kernel
def evaluate(address: int, data: Floats, noise: float, eta: Floats) -> tuple[float, Floats, Floats]:
    """A compiled log-likelihood's value, slopes and curvatures."""
    slope, curve = np.empty(len(eta)), np.empty(len(eta))
    value = call_log_likelihood(address, (data, noise, np.empty(0), eta, slope, curve))
    return value, slope, curve
