"""The model that the options of `bayesieve fit` describe."""

import shlex
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import bayesieve as bs
from bayesieve.cli.inputs import (
    check_codes,
    encoding_of,
    read_network,
    read_offset,
    read_samples,
    take,
)
from bayesieve.io.words import ID_NAME
from bayesieve.models.checks import InputError, listing, warn, whole_number
from bayesieve.models.families import as_family, suggested
from bayesieve.models.inputs.labels import Levels
from bayesieve.models.knowledge import Score
from bayesieve.models.model import Regression
from bayesieve.models.priors import Prior, default_prior

_ALIASES = {"linear": "gaussian"}


def build_model(options: Namespace) -> Regression:
    """Read the files, and give each column its role."""
    table, known = read_samples(options, drop_unmatched=options.drop_incomplete == "rows")
    within = options.standardize_within
    roles = [options.response, *options.groups, *options.covariates, *options.exclude]
    if roles.count(options.response) > 1 or within == options.response:
        raise InputError(f"{options.response!r} is the response, and can have no other role.")
    outcome = [options.response, *filter(None, [options.event])]
    roles += filter(
        None, [within, options.event, options.weights, options.offset, options.exposure]
    )
    take(known, roles)
    X = table.loc[:, ~table.columns.isin(roles)]
    if options.drop_incomplete == "columns":
        X = X.drop(columns=_dropped("columns", X.isna().any()))
    elif options.drop_incomplete == "rows":
        used = known[[role for role in roles if role not in options.exclude]]
        has_gaps = X.isna().any(axis=1) & (options.impute is None)
        rows = _dropped("rows", has_gaps | used.isna().any(axis=1))
        X, known = X.drop(rows), known.drop(rows)
    check_codes(options, X, known[[*outcome, *options.covariates]])
    X = X.astype(dict.fromkeys(take(X, options.factors), "category"))
    if (
        options.id is None
        and table.index.dtype.kind in "iu"
        and table.columns[0] in X.select_dtypes("number")
    ):
        _refuse_ids(X.iloc[:, 0])
    y = known[outcome] if options.event else _one_column(known[options.response], options.order)
    shared: dict[str, Any] = {
        "prior": _prior(options.prior, options.max_size, X.shape[1]),
        "g": options.g,
        "groups": known[options.groups] if options.groups else None,
        "covariates": known[options.covariates] if options.covariates else None,
        "knowledge": _knowledge(options),
        "variance_prior": options.variance_prior,
        "knowledge_rule": options.knowledge_rule,
        "standardize_within": known[within] if within else None,
        "weights": known[options.weights] if options.weights else None,
        "offset": read_offset(options, known),
        "impute": options.impute,
    }
    name = _ALIASES.get(options.family, options.family)
    if not name and options.exposure and not (options.event or options.order):
        name = "negative-binomial"  # the log of an exposure is no part of a measurement
    family = as_family(name) if name else suggested(y, options.positive is not None)
    if family.is_partial != bool(options.event):
        raise InputError("Survival times need --family cox, --response TIME and --event COLUMN.")
    return bs.Model(
        X, y, family=family, positive=options.positive, interactions=options.interactions, **shared
    )


def _one_column(y: pd.Series, order: list[str] | None) -> pd.Series:
    """The response, with its classes in the `order` if there is one."""
    if y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53:
        y = y.astype(int)  # so that classes are written as they were read
    if not order:
        return y
    levels = Levels(order)
    found = y.map(levels.find, na_action="ignore")
    if len(unlisted := y[found.isna() & y.notna()].unique()):
        raise InputError(f"--order lacks the labels {listing(unlisted)} of {y.name!r}.")
    classes = list(dict.fromkeys(map(levels.find, order)))
    return found.astype(pd.CategoricalDtype(classes, ordered=True))


def _dropped(what: str, incomplete: pd.Series) -> pd.Index:
    if len(labels := incomplete[incomplete].index):
        warn([f"{len(labels):,} incomplete {what} are left out: {listing(labels)}."])
    return labels


def _refuse_ids(first: pd.Series) -> None:
    """Numbers that label the samples must not be fitted in silence."""
    steps = np.diff(np.sort(first))
    distinct, consecutive = steps.all(), steps.max(initial=1) == 1
    counting = distinct and (first.is_monotonic_increasing or consecutive)
    if ID_NAME.fullmatch(str(first.name)) or (counting and (first % 1 == 0).all()):
        raise InputError(
            f"The first column, {first.name!r}, looks like sample ids. Pass "
            f"--id {shlex.quote(str(first.name))} if it is, --groups if they repeat, or --no-id "
            "if it is a measurement."
        )


def _prior(text: str | None, max_size: int | None, p: int) -> Prior | None:
    if max_size is not None:
        whole_number("--max-size", max_size, 1)
    if not text:
        return None if max_size is None else default_prior(p, max_size)
    name, _, rest = text.partition(":")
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
    """Every source that the files allow."""
    how: dict[str, Any] = {}
    graph = None
    if ends := options.strength:
        if not (options.pathways or options.network):
            raise InputError("--strength needs --pathways or --network.")
        how["strength"] = ends[0] if len(ends) == 1 else tuple(ends)
    sources: list[Score] = []
    if options.network:
        graph = read_network(options)
        sources.append(bs.MRF(graph, **how))
    elif options.network_columns:
        raise InputError("--network-columns needs --network.")
    if options.pathways:
        pathways = bs.read_gmt(options.pathways, encoding=encoding_of(options, options.pathways))
        sources.append(bs.PathwayCount(pathways, **how))
        if graph is not None:
            sources.append(bs.PathwayDistance(pathways, graph, **how))
    return sources
