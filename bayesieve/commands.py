"""`bayesieve fit` and `bayesieve predict`."""

import shlex
from argparse import Namespace
from dataclasses import replace
from difflib import get_close_matches
from math import comb
from typing import Any

import numpy as np
import pandas as pd

import bayesieve as bs
from bayesieve.inference.posterior import Posterior
from bayesieve.io import files
from bayesieve.io.words import ID_NAME
from bayesieve.models import data
from bayesieve.models.base import Regression
from bayesieve.models.checks import InputError, listing, probability, warn, whole_number
from bayesieve.models.knowledge import Score
from bayesieve.models.labels import positions
from bayesieve.models.priors import Prior
from bayesieve.output import check_free, unused, write_csv

_OUTPUTS = ("result.nc", "summary.csv", "report.html")
_SAMPLER_OPTIONS = ("precision", "time_limit", "draws", "tune", "chains")


def fit(options: Namespace) -> int:
    """Fit the model that the options describe, and write its three files."""
    folder = options.output
    inputs = options.table, options.outcome, options.pathways, options.network, options.checkpoint
    check_free([folder / name for name in _OUTPUTS], options.overwrite, inputs)
    probability("--fdr", options.fdr)
    model = _model(options)
    print(model, flush=True)
    post = _run(model, options)
    post = replace(post, info=post.info | {"command": shlex.join(["bayesieve", *options.words])})

    if not options.overwrite and any((folder / name).exists() for name in _OUTPUTS):
        folder = unused(folder.resolve())  # another job has written there in the meantime
    folder.mkdir(parents=True, exist_ok=True)
    result, summary, report = (folder / name for name in _OUTPUTS)
    post.save(result)
    table, selected = post.summary(), post.select(options.fdr).index
    write_csv(table.assign(selected=table.index.isin(selected)).rename_axis("column"), summary)
    bs.write_report(post, report, options.fdr)
    print(f"\n{post.description}\n{table[['pip', 'mcse']].head(10).round(4).to_string()}\n")
    print(f"Selected at a false discovery rate of {options.fdr:g}: {listing(selected) or 'none'}.")
    print(f"Wrote {summary}, {result} and {report}.")
    return 130 if post.info.get("stopped") == "interrupt" else 0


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
    X, known = _read(options, model.X.index.name)
    X = data.same_columns(str(options.table), X, model.columns)
    new: dict[str, Any] = {"X": X, "groups": _groups(model, known)}
    if model.covariates is not None:
        names = model.covariates.columns
        new["covariates"] = _take(known, list(map(str, names))).set_axis(names, axis=1)
    table = post.predict_interval(**new)
    if isinstance(model, bs.ProbitMixed):
        table = table.rename(columns={"mean": "probability"}).assign(label=post.classify(**new))
    options.output.parent.mkdir(parents=True, exist_ok=True)
    write_csv(table.rename_axis(str(table.index.name or "sample")), options.output)
    print(f"Wrote {len(table):,} predictions to {options.output}.")
    return 0


def _read(options: Namespace, ids: Any = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table; and all that is known of its samples, the second table's columns included."""
    if "series_matrix" in options.table.name:
        table, extra = bs.read_geo(options.table)
    else:
        index = True if options.outcome and options.id is None else options.id
        how = {"samples": options.samples, "decimal": options.decimal, "sheet": options.sheet}
        table = bs.read_table(options.table, index=index, **how)
        if index is None and isinstance(table.index, pd.RangeIndex) and ids in table.columns:
            table = bs.read_table(options.table, index=ids, **how)
        extra = table.iloc[:, :0]
    if isinstance(table.index, pd.RangeIndex):
        table.index = extra.index = pd.RangeIndex(1, len(table) + 1, name="row")
    if options.outcome:
        index = options.outcome_id or True
        extra = bs.read_table(options.outcome, index=index, decimal=options.decimal)
        numbered = isinstance(table.index, pd.RangeIndex)  # line numbers are no sample ids
        at = positions(table.index, extra.index)
        if len(lacking := table.index if numbered else table.index[at < 0]):
            raise InputError(
                f"{options.outcome} lacks the samples {listing(lacking, 4)} of {options.table}; "
                f"its own are {listing(extra.index, 4)}. Check --samples, --id and --outcome-id."
            )
        extra = extra.iloc[at].set_axis(table.index)
    own = table.loc[:, ~table.columns.isin(extra.columns)]
    return table, pd.concat([extra.loc[table.index], own], axis=1)


def _take(known: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    if lacking := [name for name in names if name not in known.columns]:
        advice = "pass --no-id" if known.index.name in lacking else "check --samples and --outcome"
        if "," in lacking[0]:
            raise InputError(f"There is no column {lacking[0]!r}. Part several names by spaces.")
        folded = {str(name).casefold(): name for name in known.columns}
        near = [folded[name] for name in get_close_matches(lacking[0].casefold(), folded)]
        found = f"the nearest is {near[0]!r}" if near else f"there are {listing(known.columns)}"
        raise InputError(
            f"There is no column {listing(lacking)}; {found}. If the name is right, {advice}."
        )
    return known[names]


def _model(options: Namespace) -> Regression:
    table, known = _read(options)
    within = options.standardize_within
    roles = [options.response, *options.groups, *options.covariates, *options.exclude]
    if roles.count(options.response) > 1 or within == options.response:
        raise InputError(f"{options.response!r} is the response, and can have no other role.")
    roles += [within] * bool(within)
    _take(known, roles)
    X = table.loc[:, ~table.columns.isin(roles)]
    if options.drop_incomplete == "columns":
        X = X.drop(columns=_dropped("columns", X.isna().any()))
    elif options.drop_incomplete == "rows":
        used = known[[role for role in roles if role not in options.exclude]]
        rows = _dropped("rows", X.isna().any(axis=1) | used.isna().any(axis=1))
        X, known = X.drop(rows), known.drop(rows)
    X = data.measurements("X", X)
    if options.id is None and isinstance(table.index, pd.RangeIndex) and table.columns[0] in X:
        _refuse_ids(X.iloc[:, 0])
    y = known[options.response]
    shared: dict[str, Any] = {
        "prior": _prior(options.prior, options.max_size, X.shape[1]),
        "g": options.g,
        "groups": known[options.groups] if options.groups else None,
        "covariates": known[options.covariates] if options.covariates else None,
        "knowledge": _knowledge(options),
        "standardize_within": known[within] if within else None,
    }
    classes = options.positive is not None or y.nunique() == 2
    if (options.model or ("probit" if classes else "linear")) == "linear":
        if options.positive is not None:
            raise InputError("--positive is for the probit model, not the linear one.")
        return bs.Linear(X, y, interactions=options.interactions, **shared)
    if options.interactions:
        raise InputError("--interactions is for the linear model, not the probit one.")
    if y.dtype.kind == "f" and (y % 1 == 0).all():
        y = y.astype(int)
    return bs.ProbitMixed(X, y, positive=options.positive, **shared)


def _dropped(what: str, incomplete: pd.Series) -> pd.Index:
    if len(labels := incomplete[incomplete].index):
        warn([f"{len(labels):,} incomplete {what} are left out: {listing(labels)}."])
    return labels


def _refuse_ids(first: pd.Series) -> None:
    """Numbers that label the samples must not be fitted in silence."""
    steps = np.diff(np.sort(first))
    counting = steps.all() and (first.is_monotonic_increasing or steps.max(initial=1) == 1)
    if ID_NAME.fullmatch(str(first.name)) or (counting and (first % 1 == 0).all()):
        raise InputError(
            f"The first column, {first.name!r}, looks like sample ids. Pass "
            f"--id {shlex.quote(str(first.name))} if it is, --groups if they repeat, or --no-id "
            "if it is a measurement."
        )


def _groups(model: Regression, known: pd.DataFrame) -> list[bs.RandomEffect]:
    effects = []
    for effect, factor in zip(model.effects, model.factors, strict=True):
        names = list(map(str, effect.groups.columns))
        if not (given := set(names) <= set(known.columns)):
            warn([f"There is no column {listing(names)}, so its effect is integrated over."])
        effects.append(bs.RandomEffect(known[names] if given else None, name=factor.name))
    if model.standardization is not None:
        effects.append(bs.RandomEffect(_take(known, [model.standardization.scales.name])))
    return effects


def _prior(text: str | None, max_size: int | None, p: int) -> Prior:
    if max_size is not None:
        whole_number("--max-size", max_size, 1)
    name, _, rest = (text or f"expected:{min(5, p / 2)}").partition(":")
    try:
        numbers = [float(number) for number in rest.split(",") if rest]
    except ValueError:
        name, numbers = "", []
    match name, numbers:
        case "fixed", [size] if size.is_integer():
            if max_size is not None:
                raise InputError("--max-size does not go with a prior of fixed size.")
            return bs.FixedSize(int(size))
        case "expected", [size]:
            return bs.BetaBinomial.expecting(size, p, max_size)
        case "uniform", []:
            return bs.Uniform(max_size)
        case "bernoulli", [pi]:
            return bs.Bernoulli(pi, max_size)
        case "beta-binomial", [a, b]:
            return bs.BetaBinomial(a, b, max_size)
    raise InputError(
        "--prior must be like fixed:30, expected:5, uniform, bernoulli:0.01 or "
        f"beta-binomial:1,20, not {text!r}."
    )


def _knowledge(options: Namespace) -> list[Score]:
    """Every source that the files allow. Empirical Bayes chooses among them."""
    how: dict[str, Any] = {}
    graph = None
    if ends := options.strength:
        if not (options.pathways or options.network):
            raise InputError("--strength needs --pathways or --network.")
        how["strength"] = ends[0] if len(ends) == 1 else tuple(ends)
    sources: list[Score] = []
    if options.network:
        reader = bs.read_sif if files.kind(options.network) == ".sif" else bs.read_edges
        sources.append(bs.MRF(graph := reader(options.network), **how))
    if options.pathways:
        sources.append(bs.PathwayCount(pathways := bs.read_gmt(options.pathways), **how))
        if graph is not None:
            sources.append(bs.PathwayDistance(pathways, graph, **how))
    return sources


def run_options(options: Namespace) -> dict[str, Any]:
    """What either engine takes from the command line."""
    if options.seed is not None:
        whole_number("--seed", options.seed, 0)
    given = {"cores": options.cores, "random_seed": options.seed, "progressbar": not options.quiet}
    return {name: value for name, value in given.items() if value is not None}


def _run(model: Regression, options: Namespace) -> Posterior:
    given = {name: v for name in _SAMPLER_OPTIONS if (v := getattr(options, name)) is not None}
    shared = run_options(options) | {"checkpoint": options.checkpoint}
    engine = options.engine or ("exact" if _is_small(model) and not given else "sample")
    if engine == "exact" and given:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} is for --engine sample.")
    post: Posterior = getattr(bs, engine)(model, **given, **shared)
    return post


def _is_small(model: Regression) -> bool:
    """Whether enumeration takes no longer than sampling would."""
    if not isinstance(model, bs.Linear) or model.factors:
        return False
    if model.sizes[-1] > (5 if model.interactions else 22):
        return False
    count = sum(comb(len(model.columns), size) for size in model.sizes)
    plain = not (model.interactions or model.scores or isinstance(model.g, str))
    return count <= (10**7 if plain else 10**6)
