"""`bayesieve predict`."""

from argparse import Namespace
from typing import Any

import pandas as pd

import bayesieve as bs
from bayesieve.cli.inputs import check_codes, read_offset, read_samples, take
from bayesieve.cli.output import check_free, write_csv
from bayesieve.inference.results.posterior import Posterior
from bayesieve.models.checks import InputError, listing, warn
from bayesieve.models.inputs import data
from bayesieve.models.inputs.labels import positions
from bayesieve.models.model import Regression


def predict(options: Namespace) -> int:
    """Write the prediction of a saved result, with its interval, for each sample of a table."""
    check_free(
        [options.output], options.overwrite, (options.result, options.table, options.outcome)
    )
    post = bs.load(options.result)
    model = post.model
    if not isinstance(model, Regression):
        raise InputError(f"{options.result} is one term of a larger model, and cannot predict.")
    if any(e.slopes is not None or e.Z is not None for e in model.effects):
        raise InputError("This model has random slopes or its own Z. Predict from it in Python.")
    if options.repeated == "highest":
        warn(
            [
                "--repeated highest chooses by the new samples' means, so it may take another "
                "probe than the fit did. To be sure, fit and predict with unique ids, by --id."
            ]
        )
    X, known = read_samples(options, ids=model.X.index.name)
    X = _training_columns(options, X, model.X.columns)
    new: dict[str, Any] = {"X": X, "groups": _groups(model, known), "absent": options.absent}
    if model.covariates is not None:
        names = model.covariates.columns
        new["covariates"] = take(known, list(map(str, names))).set_axis(names, axis=1)
    check_codes(options, X, new.get("covariates"))
    new["offset"] = read_offset(options, known)
    if new["offset"] is None:
        new["offset"] = model.design.x_coding.offset(known)
    if model.design.has_offset and new["offset"] is None:
        raise InputError("This model has an offset. Name its column with --offset or --exposure.")
    table = _predictions(post, model, new, options.times)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    write_csv(table.rename_axis(str(table.index.name or "sample")), options.output)
    print(f"Wrote {len(table):,} predictions to {options.output}.")
    return 0


def _training_columns(options: Namespace, X: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Those that the table has. `predict` says whether they are enough."""
    is_kept = positions(names, X.columns) >= 0
    whole = isinstance(names, pd.RangeIndex) or not is_kept.any()
    return data.same_columns(str(options.table), X, names if whole else names[is_kept])


def _predictions(
    post: Posterior, model: Regression, new: dict[str, Any], times: list[float] | None
) -> pd.DataFrame:
    """One row per sample, under plain column names."""
    table = post.predict_interval(**new)
    if model.labels is not None:
        table = table.rename(columns={"mean": "probability"})
    if model.family.is_partial:
        table = table.rename(columns={"mean": "relative hazard"})
    if table.columns.nlevels > 1:
        table.columns = table.columns.map("{0[0]} of {0[1]}".format)
    if model.labels is not None:
        table["label"] = post.classify(**new)
    if times:
        curves = post.predict_survival(**new, times=times)
        table[[f"survival to {time:g}" for time in times]] = curves.to_numpy().T
    return table


def _groups(model: Regression, known: pd.DataFrame) -> list[bs.RandomEffect]:
    effects = []
    for effect, factor in zip(model.effects, model.factors, strict=True):
        names = list(map(str, effect.groups.columns))
        if not (given := set(names) <= set(known.columns)):
            warn([f"There is no column {listing(names)}, so its effect is integrated over."])
        effects.append(bs.RandomEffect(known[names] if given else None, name=factor.name))
    if model.design.standardization is not None:
        effects.append(bs.RandomEffect(take(known, [model.design.standardization.scales.name])))
    return effects
