"""Cross-validation of the whole fit: selection, the weighing of knowledge and prediction."""

from dataclasses import dataclass
from html import escape
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.inference import engines
from bayesieve.inference.results.predictive import log_densities
from bayesieve.inference.running.progress import progress
from bayesieve.inference.running.workers import core_count, workers
from bayesieve.models.checks import (
    Array,
    Floats,
    InputError,
    Ints,
    held_warnings,
    listing,
    one_of,
    warn,
    whole_number,
)
from bayesieve.models.inputs import data
from bayesieve.models.model import Regression, require_model


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """What the folds found.

    Attributes
    ----------
    predictions
        Per sample: its fold, the observed response, and what was predicted without it.
    scores, by_fold
        Over all samples, and within each fold. For a measurement: rmse and mae. For counts also
        the Poisson deviance. For two classes: error, brier and auc. For ordered ones: error and
        rps, the ranked probability score. For survival times: concordance. log_score is the mean
        log probability, or density, of the truth.
    pip
        The inclusion probabilities: one row per column, one column per fold.
    knowledge
        The best source and strength in each fold. Where the sources are averaged over, also its
        probability, and that of no knowledge.
    warnings
        What the folds' fits and predictions said.
    """

    predictions: pd.DataFrame
    scores: pd.Series
    by_fold: pd.DataFrame
    pip: pd.DataFrame
    knowledge: pd.DataFrame
    warnings: tuple[str, ...]

    @property
    def stability(self) -> pd.DataFrame:
        """Per column, the most probable first: its probability over the folds.

        `selected` is the share of the folds in which it is above one half.
        """
        pip = self.pip
        table = {"mean": pip.mean(axis=1), "min": pip.min(axis=1), "max": pip.max(axis=1)}
        frame = pd.DataFrame(table | {"selected": (pip > 0.5).mean(axis=1)})
        return frame.sort_values("mean", ascending=False, kind="stable")

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {value:.4g}" for name, value in self.scores.items())
        return "\n".join(
            [
                f"{len(self.by_fold):,} folds of {len(self.predictions):,} samples: {scores}.",
                *(f"Warning: {message}" for message in self.warnings),
                self.stability.head(10).round(3).to_string(),
            ]
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


@dataclass(frozen=True, eq=False)
class _Plan:
    model: Regression
    names: pd.Index
    fold: Ints  # (n,): each row's position in `names`
    engine: engines.Engine
    seeds: Ints
    sampling: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Fold:
    mean: Floats
    log_density: Floats  # empty unless the family is scored by it
    pip: Floats
    knowledge: pd.DataFrame
    warnings: tuple[str, ...]


def cross_validate(
    model: Regression,
    folds: Any = 5,
    *,
    engine: engines.Engine = "auto",
    random_seed: int | None = None,
    cores: int | None = 1,
    client: Any = None,
    progressbar: bool = True,
    **sampling: Any,
) -> CrossValidation:
    """Predict each fold from a fit to the other folds.

    All that is learned from data is learned again in each fold: the columns' centring and
    scale, the selection, and the source and strength of the knowledge.

    Parameters
    ----------
    model
        A `bs.Model`.
    folds
        A number of random folds, stratified by class or by event; "loo" to leave out
        one sample at a time; "groups" to leave out each level of the first grouping factor, such
        as a study; or one fold label per sample.
    engine
        "exact", "sample", or "auto": exact for a linear model that is quick to enumerate.
    random_seed
        Fixes the folds and the chains, whatever `cores` and `client` are.
    cores, client
        The folds run on this many processes, or on this Dask client.
    progressbar
        Whether to show progress.
    **sampling
        Passed to `bs.sample`, for example `precision=0.02`.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> model = bs.Linear(cells.drop(columns="AKT"), cells["AKT"])
    >>> bs.cross_validate(model, 5, random_seed=1).stability.index[0]
    'ERK'
    """
    require_model(model)
    if "checkpoint" in sampling:
        raise InputError("The folds cannot share a checkpoint. Leave it out.")
    if (engine := engines.resolve(model, engine)) == "exact" and sampling:
        raise InputError(
            f"The exact engine has no use for {listing(sampling)}. Leave that out, or pass "
            'engine="sample".'
        )
    seed = None if random_seed is None else whole_number("random_seed", random_seed, 0)
    rng = np.random.default_rng(seed)
    fold, names = pd.factorize(pd.Series(_assign(model, folds, rng)), sort=True)
    if len(names) < 2:
        raise InputError("There is only one fold, which leaves nothing to train on.")
    seeds = rng.integers(2**32, size=len(names))
    plan = _Plan(model, pd.Index(names, name="fold"), fold, engine, seeds, sampling)
    results: list[_Fold] = []
    with workers(plan, core_count(cores), client) as map_tasks, progress(progressbar) as show:
        for result in map_tasks(_fit_fold, range(len(names))):
            results.append(result)
            show(f"Fold {len(results):,} of {len(names):,}", len(results) / len(names))
    return _collect(plan, results)


def _assign(model: Regression, folds: Any, rng: np.random.Generator) -> Any:
    """One fold label per row."""
    n = len(model.X)
    if isinstance(folds, str):
        one_of("folds, if not a number or labels,", folds, ("loo", "groups"))
        if folds == "loo":
            return np.arange(n)
        if not model.factors:
            raise InputError('folds="groups" needs a model with groups=. Or pass the labels.')
        return np.array(model.factors[0].levels)[model.factors[0].codes]
    if not isinstance(folds, Number):
        return data.vector("folds", folds, model.X.index)
    if (count := whole_number("folds", folds, 2)) > n:
        raise InputError(f'{n:,} samples cannot fill {count:,} folds. Use folds="loo".')
    order = rng.permutation(n)
    if model.labels is not None or model.family.is_partial:  # dealt out one kind after the other
        kinds = model.response.reshape(n, -1)[:, -1]
        order = order[np.argsort(kinds[order], kind="stable")]
    return np.argsort(order) % count


def _fit_fold(plan: _Plan, number: int) -> _Fold:
    whole = plan.model
    held_out = plan.fold == number
    test = whole.design.samples(np.flatnonzero(held_out))
    logs: Floats = np.empty(0)
    try:
        # The warnings come back with the fold, from whichever process or thread it ran in.
        with held_warnings() as held_back:
            model = whole.on_rows(np.flatnonzero(~held_out))
            if model.labels != whole.labels:
                raise InputError("y lacks a class. Use other folds, or merge rare classes.")
            rows = model.design.new_rows(**test)  # to fail before the fit, if at all
            post = engines.fit(model, plan.engine, int(plan.seeds[number]), **plan.sampling)
            mean = post.predict(**test).to_numpy()
            if model.family.scores_by_density:
                logs = log_densities(model, post._all_draws(), rows, whole.response[held_out])
    except InputError as error:
        raise InputError(f"Without fold {listing([plan.names[number]])}: {error}") from None
    chosen = post.knowledge.loc[post.knowledge["chosen"].astype(bool)]
    chosen = chosen.filter(["strength", "probability", "probability_of_none"])
    warnings = tuple(dict.fromkeys([*post.warnings, *held_back]))
    return _Fold(mean, logs, post.pip.to_numpy(), chosen, warnings)


def _collect(plan: _Plan, results: list[_Fold]) -> CrossValidation:
    model, names = plan.model, plan.names
    back = np.argsort(np.argsort(plan.fold, kind="stable"))  # from the folds' order to the rows'
    mean = np.concatenate([result.mean for result in results])[back]
    logs = np.concatenate([result.log_density for result in results])
    folds_by_message: dict[str, list[Any]] = {}
    for number, result in enumerate(results):
        for message in result.warnings:
            folds_by_message.setdefault(message, []).append(names[number])
    messages = [
        f"Without fold {listing(folds)}: {text}" for text, folds in folds_by_message.items()
    ]
    warn(messages)

    def score(rows: Array) -> dict[str, float]:
        weights = model.design.weights[rows]
        if not weights.any():
            return {}
        scores = model.family.scores(model.response[rows], mean[rows], weights)
        if len(logs):
            scores["log_score"] = float(np.average(logs[back][rows], weights=weights))
        return scores

    by_fold = [
        {"samples": int(rows.sum())} | score(rows)
        for rows in (plan.fold == number for number in range(len(names)))
    ]
    predictions = {"fold": names[plan.fold]} | _observed_and_predicted(model, mean)
    pips = np.column_stack([result.pip for result in results])
    knowledge = pd.concat([result.knowledge for result in results], keys=names)
    return CrossValidation(
        predictions=pd.DataFrame(predictions, model.X.index),
        scores=pd.Series(score(np.arange(len(mean))), name="score"),
        by_fold=pd.DataFrame(by_fold, names),
        pip=pd.DataFrame(pips, model.columns, names),
        knowledge=knowledge.reset_index("source"),
        warnings=tuple(messages),
    )


def _observed_and_predicted(model: Regression, mean: Floats) -> dict[str, Any]:
    """The columns of `CrossValidation.predictions`."""
    columns: dict[str, Any] = {"observed": model.response}
    if model.response.ndim > 1:
        columns = dict(zip(model.family.response_columns, model.response.T, strict=True))
    if mean.ndim == 1:
        return columns | {"mean": mean}
    return columns | {f"P({label})": mean[:, k] for k, label in enumerate(model.labels or ())}
