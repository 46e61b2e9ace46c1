"""The PyMC distributions that selection needs, each with its true log-density."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.ops import wrap_py

from bayesieve.models import data
from bayesieve.models.base import Candidates
from bayesieve.models.checks import Floats, InputError, Ints
from bayesieve.models.design import DEPENDENT, independent
from bayesieve.models.probit import binary

type Tensor = Any


@dataclass(frozen=True, eq=False)
class Term:
    """X̃γβ inside a PyMC model. Its variables carry it as `tag.term`."""

    model: Candidates
    subset: Tensor  # sorted column indices, padded with -1
    beta: Tensor  # on the user's scale, 0 in the padding
    g: Tensor
    scale: Tensor | None
    effect: Tensor


def term(prefix: str, model: Candidates, g: Tensor, scale: Tensor | None) -> Term:
    """Add γ and β ~ N(0, g·scale²(X̃γ'X̃γ)⁻¹) to the current PyMC model."""
    if len(model.scores) > 1 or any(low < high for low, high in (s.bounds for s in model.scores)):
        raise InputError(
            "A PyMC model takes one knowledge source, at a fixed strength=. To learn them, "
            "fit with bs.sample or bs.exact first, and read post.knowledge."
        )
    design = pytensor.shared(model.design(), borrow=True)
    length = pt.constant(np.nan_to_num(model.projection.length, posinf=1.0))

    def selected(subset: Tensor, beta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The unit-length columns, their coefficients, and which are real; never zero of them."""
        width = pt.maximum((subset >= 0).sum(), 1)
        columns, real = subset[:width], subset[:width] >= 0
        return design[columns] * real[:, None], beta[:width] * length[columns] * real, real

    def log_density(beta: Tensor, subset: Tensor, variance: Tensor) -> Tensor:
        columns, unit, real = selected(subset, beta)
        pivots = pt.diag(pt.linalg.cholesky(columns @ columns.T + pt.diag(1.0 - real))) ** 2
        volumes = pt.log(pivots * length[subset[: real.shape[0]]] ** 2 / (2 * np.pi * variance))
        value = 0.5 * (volumes * real).sum() - 0.5 * ((unit @ columns) ** 2).sum() / variance
        return pt.switch(pt.all(pivots > DEPENDENT), value, -np.inf)

    def draw(subset: Ints, variance: Floats, rng: np.random.Generator, size: object) -> Floats:
        columns, beta = subset[subset >= 0], np.zeros(len(subset))
        triangle = np.linalg.qr(model.design(columns).T, mode="r")
        unit = np.linalg.solve(triangle, np.sqrt(variance) * rng.standard_normal(len(columns)))
        beta[: len(columns)] = unit / model.projection.length[columns]
        return beta

    subset = _subset(f"{prefix}subset", model)
    beta = pm.CustomDist(
        f"{prefix}beta",
        subset,
        pt.as_tensor(g if scale is None else g * scale**2, dtype="float64"),
        logp=log_density,
        random=draw,
        support_point=lambda rv, size, subset, variance: pt.zeros(subset.shape),
        signature="(k),()->(k)",
        class_name="GPrior",
    )
    columns, unit, _ = selected(subset, beta)
    effect = pt.specify_shape(unit @ columns, len(model.X))
    subset.tag.term = beta.tag.term = made = Term(model, subset, beta, g, scale, effect)
    return made


def _subset(name: str, model: Candidates) -> Tensor:
    """γ as column indices. With knowledge, its density lacks the normalising constant."""
    prior, p, slots = model.subset_prior, len(model.columns), max(1, model.sizes[-1])

    def padded(columns: Ints) -> Ints:
        return np.pad(columns, (0, slots - len(columns)), constant_values=-1)

    @lru_cache(maxsize=4096)
    def tilt(columns: tuple[int, ...]) -> float:
        return sum(score.bounds[0] * score.of(np.array(columns, int)) for score in model.scores)

    def log_density(subset: Tensor, start: Tensor) -> Tensor:
        real = subset >= 0
        columns = pt.clip(subset, 0, p - 1)
        value = (
            pt.constant(prior.by_size)[real.sum()]
            + (pt.constant(prior.by_column)[columns] * real).sum()
        )
        if model.scores:
            on_array = wrap_py([pt.lvector], [pt.dscalar])(
                lambda array: np.array(tilt(tuple(array[array >= 0])), float)
            )
            value += on_array(pt.specify_shape(pt.minimum(subset, p - 1), slots))
        keys = pt.switch(real, subset, p + pt.arange(slots))
        valid = pt.all(keys[1:] > keys[:-1]) & pt.all((subset >= -1) & (subset < p))
        return pt.switch(valid, value, -np.inf)

    def draw(start: Ints, rng: np.random.Generator, size: object) -> Ints:
        if model.scores:
            raise InputError("A prior with knowledge= has no direct draws. Leave it out for this.")
        for _ in range(10_000):
            columns = prior.draw(rng, model.sizes[-1])
            if len(independent(model.design(columns))[0]) == len(columns):
                return padded(columns)
        raise InputError(
            "Nearly all subsets of this prior are linearly dependent. Use smaller ones."
        )

    return pm.CustomDist(
        name,
        padded(model.first_independent(model.sizes[0])),
        logp=log_density,
        random=draw,
        support_point=lambda rv, size, start: start,
        signature="(k)->(k)",
        dtype="int64",
        class_name="Subset",
    )


def inverse_wishart(name: str, freedom: float, scale: Floats) -> Tensor:
    """A covariance matrix with an inverse-Wishart prior."""
    from scipy.special import multigammaln
    from scipy.stats import invwishart

    t = len(scale)
    constant = 0.5 * freedom * np.linalg.slogdet(scale / 2)[1] - multigammaln(freedom / 2, t)

    def log_density(matrix: Tensor, scale: Tensor) -> Tensor:
        half_log_det = pt.log(pt.diag(pt.linalg.cholesky(matrix))).sum()
        spread = pt.trace(pt.linalg.solve(matrix, scale))
        return constant - (freedom + t + 1) * half_log_det - 0.5 * spread

    return pm.CustomDist(
        name,
        scale,
        logp=log_density,
        random=lambda scale, rng, size: np.reshape(invwishart.rvs(freedom, scale, 1, rng), (t, t)),
        support_point=lambda rv, size, scale: scale / (freedom + t + 1),
        signature="(t,t)->(t,t)",
        class_name="InverseWishart",
    )


def sign_of(name: str, latent: Tensor, observed: Floats) -> Tensor:
    """y = [L > 0]."""
    return pm.CustomDist(
        name,
        latent,
        logp=lambda y, latent: pt.switch(pt.eq(y, latent > 0), 0.0, -np.inf),
        random=lambda latent, rng, size: (latent > 0).astype(np.int64),
        observed=observed.astype(np.int64),
        dtype="int64",
        class_name="Sign",
    )


def Probit(name: str, eta: Tensor, observed: Any, positive: Any = None, **kwargs: Any) -> Tensor:
    """A binary response with P(y = 1) = Φ(`eta`), finite however far out `eta` lies.

    Parameters
    ----------
    name
        The variable's name.
    eta
        The linear predictor: a `selection` term, plus whatever else.
    observed
        0 and 1, booleans, or two labels with `positive`. Rows must be in the order of `eta`.
    positive
        The label that counts as 1.
    kwargs
        Passed on to PyMC, such as `dims`.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     y = bs.Probit("y", pm.Normal("a"), observed=["no", "yes", "yes"], positive="yes")
    >>> model.observed_RVs
    [y]
    """
    response = binary(data.vector("y", observed, data.as_frame("y", observed).index), positive)
    eta = pt.as_tensor(eta)
    variable = pm.CustomDist(
        name,
        eta,
        logp=lambda y, eta: pm.logcdf(pm.Normal.dist(), (2 * y - 1) * eta),
        random=lambda eta, rng, size: (rng.normal(eta, size=size) > 0).astype(np.int64),
        observed=response.astype(np.int64),
        dtype="int64",
        class_name="Probit",
        **kwargs,
    )
    variable.tag.probit_mean, variable.tag.rows = eta, data.row_labels(observed)
    return variable
