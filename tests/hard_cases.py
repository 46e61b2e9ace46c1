"""Posteriors whose best explanations lie several columns apart: `./run hard-cases`.

Each kind is sampled with default settings, for a continuous and a binary response, with and
without groups. The right answer comes from the enumerator: it weighs each explanation that was
built into the data and every subset one column away, and the rest by importance sampling. None of
these data sets is a likely draw from the prior.
"""

import argparse
import itertools
import sys
import time
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import bayesieve as bs
from bayesieve.inference.enumeration.integrals import integrator_for

TOLERANCE, SHARE_RIGHT = 0.05, 0.95
MOST_CORES, SAMPLED = 16, 1500


@dataclass
class Case:
    X: np.ndarray
    signal: np.ndarray
    noise: float
    explanations: list
    options: dict = field(default_factory=dict)


def rival_of(rng, signal, count, spread=1.5):
    """Columns that add up to the signal almost exactly, though none is much like it."""
    apart = spread * rng.normal(size=(len(signal), count))
    apart -= apart.mean(axis=1, keepdims=True)
    return signal[:, None] / count + apart + 0.01 * rng.normal(size=apart.shape)


def total_hides_parts(rng, binary):
    X = rng.normal(size=(400 if binary else 100, 200))
    signal = X[:, :4].sum(axis=1)
    X[:, 4] = signal + (0.6 if binary else 0.3) * rng.normal(size=len(X))
    return Case(X, signal, 0.3, [range(4), [4], range(5)])


def many_signals(rng, binary):
    n, p, k = (400, 300, 10) if binary else (200, 1000, 40)
    X = rng.normal(size=(n, p))
    return Case(X, X[:, :k].sum(axis=1), 0.5, [range(k), []])


def pair_in_a_block(rng, binary):
    X = 0.98**0.5 * rng.normal(size=(300, 10)).repeat(50, axis=1)
    X += 0.02**0.5 * rng.normal(size=X.shape)
    pairs = [[own, twin] for own in (0, 1) for twin in range(own + 1, 50)]
    return Case(X, (X[:, 0] - X[:, 1]) / 0.2, 0.5 if binary else 1.5, [*pairs, []])


def rival_triples(rng, binary):
    X = rng.normal(size=(200 if binary else 100, 50))
    signal = X[:, :3].sum(axis=1)
    X[:, 3:6] = rival_of(rng, signal, 3)
    return Case(X, signal, 0.3, [range(3), range(3, 6)])


def rivals_at_a_fixed_size(rng, binary):
    case = rival_triples(rng, binary)
    case.options["prior"] = bs.FixedSize(4)
    return case


def rivals_beside_strong_columns(rng, binary):
    X = rng.normal(size=(300 if binary else 150, 1000))
    signal = X[:, :3].sum(axis=1)
    X[:, 3:6] = rival_of(rng, signal, 3)
    signal += (1 if binary else 3) * (X[:, 6] - X[:, 7])
    return Case(X, signal, 0.4, [[0, 1, 2, 6, 7], [3, 4, 5, 6, 7]])


def well_hidden_rivals(rng, binary):
    X = rng.normal(size=(250 if binary else 150, 400))
    signal = X[:, :3].sum(axis=1)
    X[:, 3:6] = rival_of(rng, signal, 3, spread=6)
    return Case(X, signal + X[:, 6], 0.4, [[0, 1, 2, 6], [3, 4, 5, 6]])


def rivals_with_twins(rng, binary):
    case = rival_triples(rng, binary)
    X = case.X
    X[:, 6:12] = X[:, :6] + 0.01 * rng.normal(size=(len(X), 6))
    sides = [[(j, j + 6) for j in side] for side in case.explanations]
    case.explanations = [one for side in sides for one in itertools.product(*side)]
    return case


def two_choices_at_once(rng, binary):
    X = rng.normal(size=(300 if binary else 120, 60))
    first, second = X[:, :2].sum(axis=1), X[:, 4:7].sum(axis=1)
    X[:, 2:4], X[:, 7:10] = rival_of(rng, first, 2), rival_of(rng, second, 3)
    choices = itertools.product([[0, 1], [2, 3]], [[4, 5, 6], [7, 8, 9]])
    return Case(X, first - second, 0.4, [a + b for a, b in choices])


def many_totals_and_a_covariate(rng, binary):
    n = 400 if binary else 150
    X, age = rng.normal(size=(n, 300)), rng.normal(size=n)
    signal = X[:, :5].sum(axis=1)
    X[:, 5:8] = signal[:, None] + (1.3 if binary else 0.7) * rng.normal(size=(n, 3))
    X[:, :5] += 3 * age[:, None] * rng.normal(size=5)
    return Case(X, signal + age, 0.3, [range(5), range(5, 8)], {"covariates": age})


def three_that_matter_only_together(rng, binary):
    X = rng.normal(size=(200, 500))
    signal = X[:, 2].copy()
    X[:, 2] = X[:, 0] + X[:, 1] + 0.1 * signal
    return Case(X, signal, 0.5, [range(3), []])


KINDS = {
    kind.__name__.replace("_", " "): kind
    for kind in (
        total_hides_parts,
        many_signals,
        pair_in_a_block,
        rival_triples,
        rivals_at_a_fixed_size,
        rivals_beside_strong_columns,
        well_hidden_rivals,
        rivals_with_twins,
        two_choices_at_once,
        many_totals_and_a_covariate,
        three_that_matter_only_together,
    )
}


def build(kind, binary, grouped, seed):
    """The model, and the explanations that were built into its data."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind), binary, grouped])
    case = KINDS[kind](rng, binary)
    y, groups = case.signal + case.noise * rng.normal(size=len(case.X)), None
    if grouped:
        groups = rng.integers(4, size=len(y))
        y += 2 * case.noise * rng.normal(size=4)[groups]
    if binary:
        return bs.ProbitMixed(case.X, y > 0, groups, **case.options), case.explanations
    return bs.Linear(case.X, y, groups=groups, **case.options), case.explanations


class Weights:
    """Each subset's log posterior up to a constant, from the enumerator."""

    def __init__(self, model):
        self.model, self.logs = model, {}

    def add(self, subsets, points=4, again=False):
        new = [s for s in subsets if len(s) in self.model.sizes and (again or s not in self.logs)]
        if new := sorted(new, key=sorted):
            padded = np.full((len(new), max(1, *map(len, new))), -1)
            for row, subset in zip(padded, new, strict=True):
                row[: len(subset)] = sorted(subset)
            found = integrator_for(self.model, padded).integrate(
                padded, points, np.random.default_rng(len(self.logs))
            )
            logs = found.log_evidence + self.model.subset_prior.by_size[list(map(len, new))]
            self.logs |= zip(new, logs, strict=True)

    def __getitem__(self, subset):
        return self.logs.get(subset, -np.inf)


def right_answer(model, explanations):
    """The inclusion probabilities of the explanations' columns."""
    weights, p = Weights(model), len(model.columns)
    cores = list(dict.fromkeys(map(frozenset, explanations)))
    weights.add(cores)
    if weights.logs:  # at a fixed size, none of them is a whole subset
        cores = sorted(cores, key=lambda core: -weights[core])[:MOST_CORES]
        cores = [core for core in cores if weights[core] > weights[cores[0]] - 12]
    flips = [[core ^ {j} for j in range(p)] for core in cores]
    weights.add({subset for row in flips for subset in row})
    weights.add(sorted(weights.logs, key=lambda s: -weights[s])[:20], 64, again=True)
    terms = dict(weights.logs)
    if len(model.sizes) > 1:
        odds = np.array(
            [
                [weights[s] - weights[core] for s in row]
                for core, row in zip(cores, flips, strict=True)
            ]
        )
        terms |= further_subsets(weights, cores, np.minimum(odds, 0))
    shares = special.softmax(list(terms.values()))
    key = sorted(set().union(*explanations))
    return pd.Series({j: shares[[j in subset for subset in terms]].sum() for j in key})


def further_subsets(weights, cores, odds):
    """The mass of all other subsets, by importance sampling: flip each column by its own odds."""
    rng, chance = np.random.default_rng(0), np.clip(special.expit(odds), 1e-9, 0.5)
    held = np.array([np.isin(np.arange(odds.shape[1]), list(core)) for core in cores])
    mixture = special.softmax(
        np.array([weights[core] for core in cores]) - np.log1p(-chance).sum(axis=1)
    )
    which = np.searchsorted(mixture.cumsum(), (np.arange(SAMPLED) + 0.5) / SAMPLED)
    drawn = held[which] ^ (rng.random((SAMPLED, odds.shape[1])) < chance[which])
    drawn, counts = np.unique(drawn, axis=0, return_counts=True)
    by_core = [
        np.where(drawn ^ own, np.log(flip), np.log1p(-flip)).sum(axis=1)
        for own, flip in zip(held, chance, strict=True)
    ]
    factors = np.log(counts / SAMPLED) - special.logsumexp(by_core, axis=0, b=mixture[:, None])
    subsets = [frozenset(np.flatnonzero(row).tolist()) for row in drawn]
    new = {s: factor for s, factor in zip(subsets, factors, strict=True) if s not in weights.logs}
    weights.add(new)
    return {subset: weights[subset] + factor for subset, factor in new.items()}


def outcome(kind, binary, grouped, seed, time_limit):
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    model, explanations = build(kind, binary, grouped, seed)
    right, began = right_answer(model, explanations), time.process_time()
    post = bs.sample(model, cores=1, random_seed=seed, progressbar=False, time_limit=time_limit)
    return {
        "kind": kind,
        "model": "probit" if binary else "linear",
        "grouped": grouped,
        "seed": seed,
        "error": (post.pip[right.index] - right).abs().max(),
        "warned": len(post.warnings) > len(model.warnings),
        "seconds": time.process_time() - began,
    }


def verdict(runs):
    """Print the table, and say whether the runs pass."""
    runs = pd.DataFrame(runs)
    runs["right"] = runs["error"] <= TOLERANCE
    runs["silently wrong"] = ~runs["right"] & ~runs["warned"]
    summary = {"right": "sum", "warned": "sum", "silently wrong": "sum", "error": "max"}
    table = runs.groupby(["kind", "model"], sort=False).agg(summary | {"seconds": "median"})
    print(table.round(3).to_string())
    if not runs["right"].all():
        print(runs[~runs["right"]].round(3).to_string(index=False))
    wrong = runs["silently wrong"].sum()
    print(f"{runs['right'].sum()} of {len(runs)} runs right, {wrong} wrong without a warning.")
    return runs["right"].mean() >= SHARE_RIGHT and not wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=KINDS, metavar="kind", help=", ".join(KINDS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--time-limit", type=float, help="per run; by default that of bs.sample")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    settings = itertools.product(options.kinds or KINDS, (False, True), (False, True), seeds)
    runs = Parallel(-1)(delayed(outcome)(*setting, options.time_limit) for setting in settings)
    return int(not verdict(runs))


if __name__ == "__main__":
    sys.exit(main())
