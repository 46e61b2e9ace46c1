"""The user's variables that can move together with β, such as an intercept and random effects.

NUTS samples them given the term. But a column may stand in for a group's effect, and only a move
of both can trade one for the other. A variable can join the term's moves if it enters the
likelihood only by shifting the predictor as the term could, and if its prior is a sum over its
elements. To the kernels each element is then an always-in column, and its prior one more row.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesieve.inference.sampling.pymc.dependence import affine_coefficients, reads, rebuilt
from bayesieve.inference.sampling.pymc.factors import ETA, Factors
from bayesieve.inference.sampling.pymc.functions import UNCOMPILED, Point, PointFunction
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.pymc.distributions import Tensor

_MOST_COMPANIONS = 128
"""Each move costs a pass over the rows for each. Larger variables are left to NUTS alone."""

_ROUNDING = 1e-9
"""Of a difference of two predictors, as a share of the largest."""


@dataclass(frozen=True, eq=False)
class Companion:
    """Some elements of a variable."""

    value: Tensor
    places: Ints  # in the flattened variable
    priors: list[str]  # the factors that read it, other than through the predictor

    def shifted(self, factors: Factors, shift: Tensor) -> list[Tensor]:
        """Those factors, with the shift added to the elements."""
        moved = self.value.ravel()[self.places].inc(shift).reshape(self.value.shape)
        moved = pt.specify_shape(moved, self.value.type.shape)
        logs = rebuilt([factors.by_name[name] for name in self.priors], {self.value: moved})
        return rebuilt(logs, {factors.slot: factors.predictor})  # they read at most its shape


class Companions:
    """All that move with one term. `is_separable` says whether a prior can be read by element."""

    def __init__(
        self,
        factors: Factors,
        model: pm.Model,
        point: Point,
        is_separable: Callable[[Companion], bool],
        options: Mapping[str, Any],
    ) -> None:
        self.members: list[Companion] = []
        self.rows = factors.eta.type.shape[0]
        self._predictor = PointFunction([factors.predictor], UNCOMPILED)
        # At the start a variable is often 0, and so would hide what it multiplies.
        rng, anywhere = np.random.default_rng(0), dict(point)
        for value in model.continuous_value_vars:
            anywhere[value.name] = point[value.name] + rng.uniform(0, 0.1, point[value.name].shape)
        for value in sorted(_candidates(factors, model), key=lambda x: point[x.name].size):
            found = self._joining(value, factors, anywhere)
            if found is not None and is_separable(found):
                self.members.append(found)
        self.count = sum(len(member.places) for member in self.members)
        sources = [factors.eta, *(member.value for member in self.members)]
        slopes = affine_coefficients(factors.predictor, sources) or []
        self._fixed: tuple[Floats, Array] | None = None
        if self.members and reads(slopes, model.value_vars):
            self._predictor = PointFunction([factors.predictor], options)
        else:
            self._fixed = self._design(point, self.members)

    def _joining(self, value: Tensor, factors: Factors, point: Point) -> Companion | None:
        sources = [factors.eta, value, *(member.value for member in self.members)]
        priors = [name for name, log in factors.by_name.items() if reads([log], [value])]
        taken = {name for member in self.members for name in member.priors}
        room = _MOST_COMPANIONS - sum(len(member.places) for member in self.members)
        if (
            point[value.name].size > room
            or not taken.isdisjoint(priors)
            or reads([factors.by_name[name] for name in priors], [factors.slot, factors.eta])
            or affine_coefficients(factors.predictor, sources) is None
        ):
            return None
        whole = Companion(value, np.arange(point[value.name].size), priors)
        design, matches = self._design(point, [whole])
        places = np.flatnonzero(matches & design.any(axis=1))
        return Companion(value, places, priors) if len(places) else None

    def design(self, point: Point) -> tuple[Floats, Array]:
        """(k, n): the change in the term that equals a unit of each; and whether there is one."""
        return self._fixed or self._design(point, self.members)

    def _design(self, point: Point, members: list[Companion]) -> tuple[Floats, Array]:
        origin = point | {m.value.name: np.zeros_like(point[m.value.name]) for m in members}
        origin[ETA] = np.zeros(self.rows)
        base = self._predictor(origin)[0].ravel().copy()

        def change(name: str, values: Floats) -> Floats:
            return np.asarray(self._predictor(origin | {name: values})[0].ravel() - base)

        slopes = change(ETA, np.ones(self.rows))
        reached = np.flatnonzero(np.isfinite(slopes) & (slopes != 0))
        rows = np.rint(change(ETA, np.arange(float(self.rows)))[reached] / slopes[reached])
        rows = np.clip(rows, 0, self.rows - 1).astype(np.int64)
        shifts = np.empty((sum(len(member.places) for member in members), len(base)))
        elements = [(member.value.name, place) for member in members for place in member.places]
        for shift, (name, place) in zip(shifts, elements, strict=True):
            unit = np.zeros_like(origin[name])
            unit.flat[place] = 1
            shift[:] = change(name, unit)
        design = np.zeros((len(shifts), self.rows))
        design[:, rows] = shifts[:, reached] / slopes[reached]
        allowed = _ROUNDING * np.abs(shifts).max(axis=1, initial=0)
        shifts[:, reached] -= design[:, rows] * slopes[reached]
        matches = np.abs(shifts).max(axis=1, initial=0) <= allowed
        design[~matches] = 0
        return design, matches

    def read(self, point: Point) -> Floats:
        """(k,): their values."""
        parts = [np.take(point[member.value.name], member.places) for member in self.members]
        return np.concatenate([np.empty(0), *parts])

    def written(self, point: Point, values: Floats) -> Point:
        """The point with these values."""
        point, start = dict(point), 0
        for member in self.members:
            new = point[member.value.name] = np.array(point[member.value.name])
            new.flat[member.places] = values[start : start + len(member.places)]
            start += len(member.places)
        return point


def _candidates(factors: Factors, model: pm.Model) -> list[Tensor]:
    """The unbounded variables in the predictor, but for terms and what scales this one's prior."""
    plain = [
        model.rvs_to_values[rv]
        for rv in model.free_RVs
        if rv.dtype == "float64" and model.rvs_to_transforms[rv] is None
        if not hasattr(rv.tag, "term")
    ]
    return [x for x in plain if reads([factors.predictor], [x]) and not reads([factors.scale], [x])]
