"""Draws as an xarray DataTree in ArviZ's layout."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesieve.inference.results.draws import (
    Draws,
    adjusted_effects,
    family_parameters,
    linear_predictor,
)
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.model import Candidates, Regression
from bayesieve.models.projection import blocks
from bayesieve.models.pymc import checksum

_REPLICATE_SEED = 20_120_511
"""Fixed, so that a loaded result has the same replicates; unusual, so that no fit shares it."""

_MOST_SAVED_LOGS, _MOST_SAVED_EFFECTS = 5_000_000, 500_000
"""Numbers of the log likelihood (about 17 MB), and of the random effects (4 MB), in a file. They
are there for ArviZ alone: `load` rebuilds both."""


def to_idata(
    model: Candidates, draws: Draws, chains: int, leading: Ints, for_file: bool = False
) -> xr.DataTree:
    """The draws, chain after chain, with `included` and `coef` for the leading columns.

    A tree `for_file` lacks the replicates, and the log likelihood and effects if they are large.
    """

    def dataset(variables: dict[str, tuple[Any, ...]], **coords: Any) -> xr.Dataset:
        shaped = {
            name: (("chain", "draw", *dims), values.reshape(chains, -1, *values.shape[1:]))
            for name, (values, *dims) in variables.items()
            if values.size
        }
        steps = {"chain": np.arange(chains), "draw": np.arange(len(draws.g) // chains)}
        return xr.Dataset(shaped, steps | coords)

    draws = draws.trimmed()
    beta = draws.beta / model.design.projection.length[draws.subset]
    terms = model.design.terms
    held, columns = terms.held(draws.subset), terms.columns(leading)
    of_coef = "coefficient" if model.design.x_coding.recodes else "candidate"
    # Whole numbers are floats here: with integers, ArviZ's plots fail on what never changes.
    variables: dict[str, tuple[Any, ...]] = {
        "included": (_spread(held, 1.0, leading, len(model.columns)), "candidate"),
        "coef": (_spread(draws.subset, beta, columns, len(model.design.coded)), of_coef),
    }
    if model.slab.is_learned:
        variables["g"] = (draws.g,)
    if len(model.sizes) > 1:
        variables["size"] = ((held >= 0).sum(axis=1, dtype=float),)
    # ArviZ's forest and ridge plots keep the dimension "column" for themselves.
    coords: dict[str, Any] = {"candidate": _labels(model.columns[leading])}
    coords[of_coef] = _labels(model.design.coded[columns])
    groups = {"slots": dataset({"subset": (draws.subset, "slot"), "beta": (beta, "slot")})}
    if isinstance(model, Regression):
        _add_parameters(model, draws, variables, coords)
        if not model.interactions:
            variables |= _for_pymc(model, draws, beta)
            coords["slot"] = np.arange(beta.shape[1])
        if for_file and draws.effects.size > _MOST_SAVED_EFFECTS:
            for factor in model.factors:
                del variables[factor.effects_name]
        has_logs = not for_file or len(draws.g) * len(model.response) <= _MOST_SAVED_LOGS
        logs, replicates = _on_training_rows(model, draws if has_logs else draws.take(slice(1)))
        if not for_file:
            groups["posterior_predictive"] = dataset({"y": (replicates, "row")})
        observed = model.response.astype(replicates.dtype)  # ArviZ tells classes by their type
        if model.family.is_partial:  # no row has a likelihood of its own, so there is no LOO
            observed, status = observed.T
            groups["constant_data"] = xr.Dataset({"y": ("row", status.astype(int))})
        elif has_logs:
            groups["log_likelihood"] = dataset({"y": (logs, "row")})
        groups["observed_data"] = xr.Dataset({"y": ("row", observed)})
    return xr.DataTree.from_dict({"posterior": dataset(variables, **coords)} | groups)


def _spread(subsets: Ints, values: Floats | float, wanted: Ints, count: int) -> Floats:
    """(draws, wanted): the value in the slot that holds each of those wanted, or 0."""
    position = np.full(count + 1, len(wanted))
    position[wanted] = np.arange(len(wanted))
    table = np.zeros((len(subsets), len(wanted) + 1))
    np.put_along_axis(table, position[subsets], values, axis=1)
    return table[:, :-1]


def _labels(names: pd.Index) -> Array:
    """Distinct labels that xarray and netCDF can hold: numbers as they are, the rest as text."""
    if names.inferred_type in ("integer", "floating"):
        return np.array(names.tolist())
    texts = [str(name) for name in names]
    return np.array(texts if len(set(texts)) == len(texts) else [repr(name) for name in names])


def _for_pymc(model: Regression, draws: Draws, beta: Floats) -> dict[str, tuple[Any, ...]]:
    """PyMC reads only the group `posterior`, and draws from the prior what it lacks there."""
    return {
        "subset": (draws.subset.astype(float), "slot"),
        "beta": (beta, "slot"),
        "delta": (draws.fixed[:, int(model.intercept) :], "covariate"),
        "checksum": (np.full(len(draws.g), checksum.of_rows(model)),),
    }


def _add_parameters(
    model: Regression, draws: Draws, variables: dict[str, tuple[Any, ...]], coords: dict[str, Any]
) -> None:
    at_average, per_unit = adjusted_effects(model, draws)
    if model.intercept:
        variables["intercept"] = (at_average,)
    if len(model.design.covariate_names):
        variables["covariate_coef"] = (per_unit, "covariate")
        coords["covariate"] = list(model.design.covariate_names)
    for name, values in draws.of_family(model.family).items():
        variables[name] = (values[:, 0],)
    for name, values in model.family.derived(at_average, draws.of_family(model.family)).items():
        variables[name] = (values,) if values.ndim == 1 else (values, f"{name}_number")
    for factor, (effects, covariance) in zip(model.factors, draws.by_factor(model), strict=True):
        name = factor.key
        level, term, other = f"{name}_level", f"{name}_term", f"{name}_other_term"
        coords[level] = list(factor.levels)
        if len(factor.shape) == 1:
            variables[factor.effects_name] = (effects[:, :, 0], level)
        else:
            variables[factor.effects_name] = (effects, level, term)
            coords[term] = list(factor.terms)
        if covariance.ndim == 1:
            variables[factor.covariance_name] = (covariance,)
        else:
            variables[factor.covariance_name] = (covariance, term, other)
            coords[term] = coords[other] = list(factor.terms)


def _on_training_rows(model: Regression, draws: Draws) -> tuple[Floats, Array]:
    """(S, n) each: the log likelihood of y, times any weight, and a replicate of y."""
    rng, replicates = np.random.default_rng(_REPLICATE_SEED), []
    values = linear_predictor(model, draws, model.design.training)[0]
    for block in blocks(*values.shape):  # in place, to save memory
        parameters = family_parameters(model, draws.take(block), rng)
        replicates.append(model.family.draw(values[block], parameters, rng))
        values[block] = model.likelihood.by_row(values[block] - model.likelihood.offset, parameters)
    return values, np.concatenate(replicates)
