"""`bs.compare`: the sampler's answer beside the enumerator's, in units of their errors."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayesieve.inference import engines
from bayesieve.inference.averaging import weighting_of
from bayesieve.inference.enumeration.exact import exact as enumerate_all
from bayesieve.inference.enumeration.result import ExactPosterior
from bayesieve.inference.enumeration.strength import exact_average
from bayesieve.inference.enumeration.weigh import weigh
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.models.checks import Floats, InputError, Ints, held_warnings, listing, warn
from bayesieve.models.model import Candidates, Regression
from bayesieve.models.priors import FixedSize, default_prior

MOST_SUBSETS = 30
"""How many of the most visited subsets are checked."""

_RECURS = 20
"""A subset recurs if the chains came to it this many separate times."""

_LEADING, _LEADING_SIZE = 12, 3
"""Where none recurs, this many columns are checked, in subsets up to this size: 299 of them."""

_PRECISION = 2e-3
"""Of the enumerator there: a fifth of the sampler's."""


def compare(mcmc: SampledPosterior, exact: ExactPosterior | None = None) -> pd.DataFrame:
    """Check a result of `bs.sample` against exact enumeration.

    Returns the columns mcmc, exact, mcse and z. A right sampler has z like standard normal draws;
    `bs.plots.comparison` draws the table.

    With one result, of any size, a row is a subset: the most visited ones, and those that the
    search found. Its share of the draws stands beside its exact weight, scaled so that the rows
    add up alike. If no subset recurs, a warning says so, and a model of the leading columns alone
    is sampled and enumerated instead. Knowledge enters those weights with the constants that the
    sampler estimated.

    With the result of `bs.exact` for the same model, a row is a column, with its inclusion
    probability. The exact values use the knowledge as the sampler did: averaged, but with exact
    constants, or at the sampler's source and strength.

    A chain that met a rare event too seldom also underestimates its own error. So mcse is at
    least what the exact probability implies at the chain's effective sample size.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> model = bs.Linear(cells.iloc[:40, 1:], cells.iloc[:40, 0])
    >>> post = bs.sample(model, random_seed=1)
    >>> bool(bs.compare(post)["z"].abs().max() < 4)
    True
    >>> bool(bs.compare(post, bs.exact(model))["z"].abs().max() < 4)
    True
    """
    if not isinstance(mcmc, SampledPosterior) or not isinstance(exact, ExactPosterior | None):
        raise InputError("compare takes the result of bs.sample first, then any of bs.exact.")
    if exact is not None:
        return _by_column(mcmc, exact)
    if not isinstance(mcmc.model, Regression):
        raise InputError(
            "The enumerator cannot read your own PyMC model. Write it as a bs.Model, and pass "
            "bs.exact of that as the second result."
        )
    return _by_subset(mcmc, mcmc.model)


def _table(
    sampled: Floats, error: Floats, ess: Floats, truth: Floats, truth_error: Floats, rows: Any
) -> pd.DataFrame:
    mcse = np.maximum(error, np.sqrt(truth * (1 - truth) / ess))
    z = (sampled - truth) / np.maximum(np.hypot(mcse, truth_error), np.finfo(float).eps)
    return pd.DataFrame({"mcmc": sampled, "exact": truth, "mcse": mcse, "z": z}, rows)


def _or_typical(ess: Floats, draws: int) -> Floats:
    return np.where(np.isnan(ess), draws if np.isnan(ess).all() else np.nanmedian(ess), ess)


def _by_column(mcmc: SampledPosterior, exact: ExactPosterior) -> pd.DataFrame:
    if set(mcmc.pip.index) != set(exact.pip.index):
        raise InputError("The two results are for different columns.")
    if differences := _differences(mcmc.model, exact.model, mcmc.average is not None):
        raise InputError(
            f"The two results differ in their {listing(differences)}, so they need not agree. "
            "Fit one model with both engines."
        )
    if mcmc.average is not None:
        exact = replace(exact, average=exact_average(exact.tallies, exact.model))
    elif mcmc.sources:
        chosen = next(fit for fit in mcmc.sources if fit.chosen)
        exact = exact.with_strength(chosen.source, chosen.strength)
    rows, ess = mcmc.pip.index, _or_typical(mcmc.errors.ess, len(mcmc.draws.g))
    truth, truth_error = exact.pip.loc[rows].to_numpy(), exact.mcse.loc[rows].to_numpy()
    return _table(mcmc.pip.to_numpy(), mcmc.mcse.to_numpy(), ess, truth, truth_error, rows)


def _differences(ours: Candidates, theirs: Regression, averaged: bool) -> list[str]:
    """What keeps two models from having one posterior. Rows and columns may be in any order."""
    order, rows = theirs.columns.get_indexer(ours.columns), np.arange(len(theirs.X))
    if len(ours.X) != len(theirs.X):
        return ["rows"]
    if (
        theirs.X.index.is_unique
        and ours.X.index.is_unique
        and ours.X.index.isin(theirs.X.index).all()
    ):
        rows = theirs.X.index.get_indexer(ours.X.index)

    def close(a: Any, b: Any) -> bool:
        return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, rtol=1e-9, atol=1e-9))

    def sources(model: Candidates, columns: Ints) -> list[Any]:
        """Each source's name and kind, its total for each column, and its range if averaged."""
        return [
            (
                s.name,
                s.kind,
                s.table.sum(axis=1)[s.index[columns]].tolist(),
                s.bounds if averaged else None,
            )
            for s in model.scores
        ]

    own = np.arange(len(order))
    same = {
        "X or covariates": close(
            ours.design.matrix(), theirs.design.matrix(theirs.design.terms.columns(order))[:, rows]
        ),
        "terms": _structure(ours) == _structure(theirs),
        "prior": close(ours.subset_prior.by_size, theirs.subset_prior.by_size)
        and close(ours.subset_prior.by_column, theirs.subset_prior.by_column[order]),
        "g": ours.slab == theirs.slab,
        "interactions": ours.interactions == theirs.interactions,
        "knowledge": _same_knowledge(sources(ours, own), sources(theirs, order), averaged),
    }
    if isinstance(ours, Regression):  # a term of the user's own model has nothing more of its own
        same |= {
            "family": ours.family == theirs.family,
            "response": close(ours.response, theirs.response[rows]),
            "weights or offset": close(ours.design.weights, theirs.design.weights[rows])
            and close(ours.likelihood.offset, theirs.likelihood.offset[rows]),
            "intercept": (ours.intercept, ours.intercept_sd)
            == (theirs.intercept, theirs.intercept_sd),
            "covariates": close(ours.design.training.W, theirs.design.training.W[rows]),
            "groups": len(ours.factors) == len(theirs.factors)
            and all(
                close(a.design, b.design[rows])
                and close(pd.factorize(a.codes)[0], pd.factorize(b.codes[rows])[0])
                and all(map(close, a.wishart, b.wishart, strict=True))
                for a, b in zip(ours.factors, theirs.factors, strict=True)
            ),
        }
    return [name for name, agrees in same.items() if not agrees]


def _structure(model: Candidates) -> dict[Any, tuple[int, set[Any]]]:
    """By name: each term's number of columns, and the terms that it needs."""
    terms, names = model.design.terms, model.columns
    return {
        names[at]: (int(terms.widths(np.array(at))), set(names[parents[parents >= 0]]))
        for at, parents in enumerate(terms.parents)
    }


def _same_knowledge(ours: list[Any], theirs: list[Any], averaged: bool) -> bool:
    """The enumerator gives any one of its sources at any strength, but an average needs all."""
    if averaged and len(ours) != len(theirs):
        return False
    return bool(ours) == bool(theirs) and all(source in theirs for source in ours)


def _by_subset(mcmc: SampledPosterior, model: Regression) -> pd.DataFrame:
    distinct, which, counts = np.unique(
        mcmc.subsets, axis=0, return_inverse=True, return_counts=True
    )
    which = which.reshape(mcmc.run.chains, -1)
    arrived = np.diff(which, axis=1, prepend=-1) != 0
    recurs = np.bincount(which[arrived], minlength=len(counts)) >= _RECURS
    recurs |= counts > which.size / 2  # one that holds the chains need not be left to count
    if not recurs.any():
        return _leading_alone(mcmc, model)
    best = [at for at in np.argsort(-counts, kind="stable")[:MOST_SUBSETS] if recurs[at]]
    visited = {tuple(row[row >= 0].tolist()): at for at, row in enumerate(distinct)}
    names = list(visited)
    listed = list(dict.fromkeys([*(names[at] for at in best), *_explanations(mcmc, model)]))
    if len(listed) == 1:  # alone, it would agree with itself
        listed += _neighbours(listed[0], mcmc, model)
    subsets = np.full((len(listed), max(1, *map(len, listed))), -1)
    for row, subset in zip(subsets, listed, strict=True):
        row[: len(subset)] = subset
    try:
        weights, errors = weigh(model, subsets, weighting_of(mcmc.average, mcmc.sources))
    except InputError as refusal:
        reason = str(refusal).removesuffix(" Use bs.sample.")
        raise InputError(f"This run has no exact check. {reason}") from None

    held = np.array([which == visited.get(subset, -1) for subset in listed])
    total = held.any(axis=0).mean()
    # The rows are scaled to their own total, so a row's error is that of this difference.
    gaps = held - weights[:, None, None] * held.any(axis=0)
    varies, ess = np.ptp(gaps, axis=(1, 2)) > 0, np.full(len(listed), np.nan)
    if varies.any():
        ess[varies] = array_stats.ess(gaps[varies], method="mean")
    ess = _or_typical(ess, which.size)
    rows = pd.Index([tuple(model.columns[list(s)]) for s in listed], tupleize_cols=False)
    error = np.maximum(gaps.std(axis=(1, 2)) / np.sqrt(ess), 1 / which.size)
    share = held.mean(axis=(1, 2))
    return _table(share, error, ess, total * weights, total * errors, rows.rename("subset"))


def _explanations(mcmc: SampledPosterior, model: Regression) -> list[tuple[int, ...]]:
    """Those of the search, filled up with the leading columns where the size is fixed."""
    leading, subsets = np.argsort(-mcmc.pip.to_numpy(), kind="stable"), []
    for padded in mcmc.explanations:
        own = padded[padded >= 0]
        columns = np.append(own, leading[~np.isin(leading, own)])
        size = max(len(own), model.sizes[0])
        subsets.append(
            tuple(
                np.sort(
                    model.design.terms.first_independent(model.design.matrix, columns, size)
                ).tolist()
            )
        )
    return subsets


def _neighbours(
    subset: tuple[int, ...], mcmc: SampledPosterior, model: Regression
) -> list[tuple[int, ...]]:
    """The allowed subsets that drop a column, add the most probable other one, or do both."""
    other = [j for j in np.argsort(-mcmc.pip.to_numpy(), kind="stable").tolist() if j not in subset]
    smaller = [subset[:slot] + subset[slot + 1 :] for slot in range(len(subset))]
    larger = [tuple(sorted((*base, *other[:1]))) for base in (subset, *smaller)]
    return [s for s in dict.fromkeys(smaller + larger) if len(s) in model.sizes and s != subset]


def _only(model: Regression, names: pd.Index) -> dict[str, Any]:
    """The arguments that leave these candidates alone. Terms are passed as they were coded."""
    design = model.design
    if not design.x_coding.recodes:
        return {"X": model.X[names]}
    terms = {
        name: design.coded[design.owners == at]
        for name, at in zip(names, model.positions(names), strict=True)
    }
    rows, kept = design.training, np.isin(design.owners, model.positions(names))
    return {
        "X": pd.DataFrame(rows.X[:, kept], rows.index, design.coded[kept]),
        "terms": terms,
        "covariates": pd.DataFrame(rows.W, rows.index, design.covariate_names),
        "standardize_within": None,
    }


def _leading_alone(mcmc: SampledPosterior, model: Regression) -> pd.DataFrame:
    columns = mcmc.pip.nlargest(_LEADING).index
    warn(
        [
            f"No subset recurs in these {len(mcmc.draws.g):,} draws, so their shares cannot be "
            f"checked. This table checks the sampler on the {len(columns)} leading columns alone, "
            f"in subsets of up to {_LEADING_SIZE}: not the probabilities of this result."
        ]
    )
    fixed = len(model.sizes) == 1
    size = min(_LEADING_SIZE, model.sizes[-1])
    prior = FixedSize(size) if fixed else default_prior(len(columns), size)
    with held_warnings():
        small = model.replace(**_only(model, columns), prior=prior, knowledge=None)
    sampled = engines.fit(small, "sample", random_seed=0)
    assert isinstance(sampled, SampledPosterior)
    return _by_column(sampled, enumerate_all(small, progressbar=False, precision=_PRECISION))
