"""Between `Draws` and the values of a PyMC model's variables, for a batch of draws."""

from collections.abc import Mapping

import numpy as np

from bayesieve.inference.results.draws import Draws
from bayesieve.models.checks import Array
from bayesieve.models.effects import Factor
from bayesieve.models.model import Regression
from bayesieve.models.pymc.terms import Term


def _spread_name(factor: Factor) -> str:
    return f"{'variance' if factor.covariance_prior is None else 'covariance'}_{factor.key}"


def to_values(term: Term, draws: Draws) -> dict[str, Array]:
    """Values by variable name. It may hold names that the model does not have."""
    model, shape = term.model, (len(draws.g), max(1, term.model.sizes[-1]))
    subset, beta, used = np.full(shape, -1), np.zeros(shape), draws.subset.shape[1]
    subset[:, :used] = draws.subset
    beta[:, :used] = draws.beta / model.design.projection.length[draws.subset]
    values: dict[str, Array] = {term.subset.name: subset, term.beta.name: beta}
    if model.slab.is_learned:
        values[term.g.name] = draws.g
    if isinstance(model, Regression):
        values |= {name: own[:, 0] for name, own in draws.of_family(model.family).items()}
        values["delta"] = draws.fixed[:, int(model.intercept) :]
        if model.intercept:
            values["intercept"] = draws.fixed[:, 0]
        for factor, (effects, spread) in zip(model.factors, draws.by_factor(model), strict=True):
            values[f"U_{factor.key}"] = effects.reshape(-1, *factor.shape)
            values[_spread_name(factor)] = spread
    return values


def to_draws(term: Term, values: Mapping[str, Array]) -> Draws:
    """The inverse of `to_values`."""
    model, subset = term.model, values[term.subset.name]
    length = np.where(subset >= 0, model.design.projection.length[subset], 0)
    count, own = len(subset), values if isinstance(model, Regression) else {}

    def side_by_side(*names: str) -> Array:
        parts = [own[name].reshape(count, -1) for name in names if name in own]
        return np.hstack([np.empty((count, 0)), *parts])

    factors = model.design.training.factors
    return Draws(
        subset=subset,
        beta=values[term.beta.name] * length,
        fixed=side_by_side("intercept", "delta"),
        effects=side_by_side(*(f"U_{factor.key}" for factor in factors)),
        covariance=side_by_side(*map(_spread_name, factors)),
        sigma=own.get("sigma", np.ones(count)),
        g=values[term.g.name] if model.slab.is_learned else np.full(count, model.slab.start),
        parameters=side_by_side(
            *(model.family.parameters if isinstance(model, Regression) else ())
        ),
    ).trimmed()
