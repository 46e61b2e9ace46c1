"""The random effects' variances, and the family's own parameters, with intervals."""

import numpy as np
import pandas as pd

from bayesieve.inference.results.draws import Draws, adjusted_effects
from bayesieve.models.checks import Floats, tails
from bayesieve.models.model import Regression


def parameter_table(model: Regression, draws: Draws, level: float) -> pd.DataFrame:
    """`Posterior.parameters`. It gives medians: with few levels a variance may have no mean."""
    found: dict[str, Floats] = {}
    for factor, (_, covariance) in zip(model.factors, draws.by_factor(model), strict=True):
        if covariance.ndim == 1:
            found[f"variance of {factor.name}"] = covariance * draws.sigma**2
            continue
        variances = np.diagonal(covariance, axis1=1, axis2=2)
        for at, term in enumerate(factor.terms):
            found[f"variance of {factor.name}: {term}"] = variances[:, at] * draws.sigma**2
        for a, b in zip(*np.triu_indices(len(factor.terms), 1), strict=True):
            name = f"correlation in {factor.name}: {factor.terms[a]}, {factor.terms[b]}"
            found[name] = covariance[:, a, b] / np.sqrt(variances[:, a] * variances[:, b])
    own = draws.of_family(model.family)
    derived = model.family.derived(adjusted_effects(model, draws)[0], own) if own else {}
    shown = [name for name in own if not derived or name not in model.family.parameters]
    found |= {name: own[name][:, 0] for name in shown}
    for name, values in derived.items():
        if values.ndim == 1:
            found[name] = values
        else:
            found |= {f"{name}[{at}]": column for at, column in enumerate(values.T)}
    levels = [0.5, *tails(level)]
    rows = [np.quantile(values, levels) for values in found.values()]
    return pd.DataFrame(rows, list(found), ["median", "lower", "upper"], float)
