"""Between `Draws` and the values of a PyMC model's variables, for a batch of draws."""

from collections.abc import Mapping

import numpy as np

from bayesieve.inference.results.draws import Draws
from bayesieve.models.checks import Array
from bayesieve.models.model import Regression
from bayesieve.models.pymc.distributions import slots_of
from bayesieve.models.pymc.terms import Term


def to_values(term: Term, draws: Draws) -> dict[str, Array]:
    """Values by variable name. It may hold names that the model does not have."""
    model, used = term.model, draws.subset.shape[1]
    shape = len(draws.g), slots_of(model)
    subset, beta = np.full(shape, -1), np.zeros(shape)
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
        for factor, (effects, covariance) in zip(
            model.factors, draws.by_factor(model), strict=True
        ):
            values[factor.effects_name] = effects.reshape(-1, *factor.shape)
            values[factor.covariance_name] = covariance
    return values


def to_draws(term: Term, values: Mapping[str, Array]) -> Draws:
    """The inverse of `to_values`."""
    model, subset = term.model, values[term.subset.name]
    length = np.where(subset >= 0, model.design.projection.length[subset], 0)
    count = len(subset)
    # Beside a term of the user's own model, a variable such as "sigma" is the user's.
    own = values if isinstance(model, Regression) else {}
    parameters = model.family.parameters if isinstance(model, Regression) else ()

    def side_by_side(*names: str) -> Array:
        parts = [own[name].reshape(count, -1) for name in names if name in own]
        return np.hstack([np.empty((count, 0)), *parts])

    factors = model.design.training.factors
    return Draws(
        subset=subset,
        beta=values[term.beta.name] * length,
        fixed=side_by_side("intercept", "delta"),
        effects=side_by_side(*(factor.effects_name for factor in factors)),
        covariance=side_by_side(*(factor.covariance_name for factor in factors)),
        sigma=own.get("sigma", np.ones(count)),
        g=values[term.g.name] if model.slab.is_learned else np.full(count, model.slab.start),
        parameters=side_by_side(*parameters),
    ).trimmed()
