"""Simulation-based calibration: `./run calibrate`.

Draws parameters and data from each model's prior, fits, and checks three things: the truth's
rank among the draws is uniform; of the columns given probability q, a share q is truly in; and
the stated Monte Carlo error covers the exact value as often as it should. A planted bug must fail.
"""

import argparse
import re
import sys
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from joblib import Parallel, delayed
from scipy import stats
from simulate import (
    GRAPH,
    PATHWAYS,
    all_subsets,
    from_prior,
    general_effects,
    problem,
    problem_in,
    response,
    without_the_occam_factor,
)

import bayesieve as bs
from bayesieve.inference.results.draws import linear_predictor
from bayesieve.inference.sampling import sample as sampling

ALPHA = 0.001
"""The chance that a right sampler fails one family's ranks, or its shares, or its coverage."""

PLANTED = "planted bug: no (1+g)"

LEARNED = {"g": "learned"}


def family(name):
    X, y, groups = problem(n=52)
    binary = {"X": X, "y": y > 0, "g": 30, "intercept_sd": 1.0, "variance_prior": (2, 1)}
    linear = {"X": X, "y": y, "g": "n", "variance_prior": (2, 1)}
    distance = bs.PathwayDistance(PATHWAYS, GRAPH, strength=1.0)
    return FAMILIES[name](binary, linear, groups, distance)


def other_family(name, what, binary, linear, groups, distance):
    X, y, _ = problem_in(name, 52)
    options = {"groups": general_effects(52), "g": 30}
    if what == "learned g":
        options = {"groups": groups, "knowledge": distance, "offset": np.sin(np.arange(52))}
    spread = {} if name == "student" else {"intercept_sd": 1.0}
    return bs.Model(X, y, family=name, variance_prior=(2, 1), **spread, **options)


def with_response(model, y):
    """The model of these data, with α's prior centred on 0 as it was drawn; None if it has none."""
    try:
        new = model.replace(y=y)
    except bs.InputError:  # leaving data sets out by y alone keeps the ranks uniform
        return None
    if not model.family.has_sigma:
        object.__setattr__(new, "intercept_centre", 0.0)
    is_huge = new.response.max() > 1e9 and not model.family.has_sigma
    return None if is_huge or new.family != model.family else new


FAMILIES = {
    "probit, fixed size": lambda p, _, groups, __: bs.ProbitMixed(
        **p, groups=groups, prior=bs.FixedSize(2)
    ),
    "probit, network prior": lambda p, *_: bs.ProbitMixed(
        **p, knowledge=bs.MRF(GRAPH, strength=0.4)
    ),
    "probit, general effects": lambda p, *_: bs.ProbitMixed(**p, groups=general_effects(52)),
    "linear, pathway prior": lambda _, data, __, score: bs.Linear(**data, knowledge=score),
    "linear, interactions": lambda _, data, *__: bs.Linear(
        **data | {"g": 5}, interactions=True, prior=bs.Uniform(3)
    ),
    "linear, general effects": lambda _, data, *__: bs.Linear(**data, groups=general_effects(52)),
    "linear, hyper-g": lambda _, data, *__: bs.Linear(**data | {"g": "hyper-g"}),
    "linear, Zellner-Siow": lambda _, data, *__: bs.Linear(**data | {"g": "zellner-siow"}),
    "linear, learned g": lambda _, data, groups, __: bs.Linear(**data | LEARNED, groups=groups),
    "probit, learned g": lambda p, _, groups, __: bs.ProbitMixed(**p | LEARNED, groups=groups),
    "logit, pathway prior": lambda p, _, __, score: bs.Model(**p, family="logit", knowledge=score),
    "logit, learned g": lambda p, _, groups, __: bs.Model(
        **p | LEARNED, family="logit", groups=groups
    ),
    "logit, general effects": lambda p, *_: bs.Model(
        **p | LEARNED, family="logit", groups=general_effects(52)
    ),
    **{
        f"{name}, {what}": partial(other_family, name, what)
        for name in ("poisson", "negative-binomial", "student", "ordinal", "cox")
        for what in ("learned g", "general effects")
    },
    PLANTED: lambda p, _, groups, __: bs.ProbitMixed(**p, groups=groups),
}


def fit(name, model, **options):
    target = sampling.to_target(model)
    if name == PLANTED:
        target = without_the_occam_factor(target, model.g)
    with mock.patch.object(sampling, "to_target", lambda model: target):
        return bs.sample(model, cores=1, progressbar=False, **options)


def quantities(model, draws, eta):
    """What is ranked: each kind of quantity that the model leaves unknown."""
    found = {"predictor": eta[:, 0] - model.family.is_partial * eta.mean(axis=1)}
    if model.intercept:
        found["intercept"] = draws.fixed[:, 0]
    found |= dict(zip(model.family.parameters, draws.parameters.T, strict=True))
    if len(model.sizes) > 1:
        found["size"] = (draws.subset >= 0).sum(axis=1)
    if model.family.has_sigma:
        found["sigma"] = draws.sigma
    if isinstance(model.g, str):
        found["g"] = draws.g
    if draws.covariance.size:
        found |= {"effect": draws.effects[:, 0], "variance": draws.covariance[:, 0]}
    return found


def calibrate(name, seed, repeats):
    """Each repeat's rank fractions, inclusion probabilities and true indicators."""
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    model, rng = family(name), np.random.default_rng(seed)
    subsets, ranks, pips, truths = all_subsets(model), [], [], []
    while len(ranks) < repeats:
        truth, eta = from_prior(model, rng, subsets)
        eta += model.design.training.offset
        y = response(model.family.name, eta, rng, truth.parameters[0])
        if (given := with_response(model, y)) is None:
            continue
        post = fit(name, given, draws=500, tune=100, chains=1, random_seed=rng)
        kept = post.draws.take(slice(4, None, 5))
        drawn = quantities(
            model, kept, linear_predictor(post.model, kept, model.design.training)[0]
        )
        ranks.append(
            {
                key: (np.sum(drawn[key] < true) + rng.random() * (1 + np.sum(drawn[key] == true)))
                / 101
                for key, true in quantities(model, truth, eta[None]).items()
            }
        )
        pips.append(post.pip.to_numpy())
        truths.append(np.isin(np.arange(6), truth.subset))
    return pd.DataFrame(ranks), np.array(pips), np.array(truths)


def shares(pips, truths):
    """Per band of probability: the mean stated, the share truly in, and their gap's z-score."""
    rows = []
    for band in range(5):
        inside = np.minimum((5 * pips).astype(int), 4) == band
        gaps = ((truths - pips) * inside).sum(axis=1)  # per data set, as its columns are dependent
        if inside.sum() >= 30:
            rows.append(
                (pips[inside].mean(), truths[inside].mean(), gaps.sum() / np.linalg.norm(gaps))
            )
    return pd.DataFrame(rows, columns=["stated", "true", "z"])


def coverage(name, seed, repeats):
    """How often 1.96 errors cover the exact value, in default runs; and that share's z-score."""
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    model, rng = family(name), np.random.default_rng(seed)
    try:
        exact = bs.exact(model, progressbar=False, precision=1e-3)
    except bs.InputError:  # general effects cannot be enumerated
        return np.nan, np.nan
    posts = (fit(name, model, tune=100, random_seed=rng) for _ in range(repeats))
    covered = np.array(
        [(p.pip - exact.pip).abs() <= 1.96 * np.hypot(p.mcse, exact.mcse) for p in posts]
    )
    error = max(covered.mean(axis=1).std(), (0.95 * 0.05 / 6) ** 0.5) / repeats**0.5
    return covered.mean(), (covered.mean() - 0.95) / error


def check(name, seed, repeats):
    return *calibrate(name, seed, repeats), *coverage(name, seed, repeats // 10)


def plot_ranks(name, ranks, folder):
    values = {key: (("chain", "draw"), column.to_numpy()[None]) for key, column in ranks.items()}
    tree = xr.DataTree.from_dict({"prior_sbc": xr.Dataset(values)})
    plot = az.plot_ecdf_pit(tree, backend="matplotlib", figure_kwargs={"layout": "constrained"})
    plot.add_title(name)
    plot.savefig(folder / f"ranks-{re.sub('[^a-z]+', '-', name.lower()).strip('-')}.png")
    plt.close("all")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the families")
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("build/calibration"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    seeds = {name: seed for seed, name in enumerate(FAMILIES) if re.search(options.only, name)}
    tasks = [delayed(check)(name, seed, options.repeats) for name, seed in seeds.items()]
    rows, curves = {}, {}
    for name, (ranks, pips, truths, covered, z) in zip(seeds, Parallel(-1)(tasks), strict=True):
        curves[name] = shares(pips, truths)
        uniform = min(1, stats.kstest(ranks, "uniform").pvalue.min() * ranks.shape[1])
        worst = curves[name]["z"].abs().max()
        passed = uniform > ALPHA and worst < stats.norm.isf(ALPHA / 10)
        passed = passed and not abs(z) > stats.norm.isf(ALPHA / 2)
        rows[name] = {
            "ranks p": uniform,
            "shares |z|": worst,
            "coverage": covered,
            "passed": passed,
        }
        plot_ranks(name, ranks, options.out)
    _, axes = plt.subplots(figsize=(8.5, 6), layout="constrained")
    axes.plot([0, 1], [0, 1], color="0.7")
    for name, curve in curves.items():
        axes.plot(curve["stated"], curve["true"], "x--" if name == PLANTED else ".-", label=name)
    axes.set(xlabel="stated inclusion probability", ylabel="share truly in the model")
    axes.figure.legend(loc="outside right center", frameon=False)
    axes.figure.savefig(options.out / "shares.png")
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(3).to_string(), f"\nPlots are in {options.out}")
    return int(not (table["passed"] == (table.index != PLANTED)).all())


if __name__ == "__main__":
    sys.exit(main())
