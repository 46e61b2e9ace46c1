"""Posteriors whose best explanations lie several columns apart: `./run hard-cases`.

Each kind is sampled with default settings, in any families, with and without
groups. The right answer comes from the enumerator: it weighs the explanations that were
built into the data and their neighbours, each beside a sample of the other columns. None of these
data sets is a likely draw from the prior.
"""

import argparse
import itertools
import math
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import bayesieve as bs
from bayesieve.inference.enumeration.integrals import integrator_for
from bayesieve.models.families import FAMILIES

TOLERANCE, SHARE_RIGHT = 0.05, 0.95
MOST_PARTS, SAMPLED = 60, 50

CLOSER_LOOK = 0.035
"""The quick right answer leaves out mass where signals are weak. Beyond this gap, it is redone."""

MOST_KEY, THOROUGH, BEAM = 12, 6000, 40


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


def rival_noise(binary):
    """Where classes are nearly separated, the enumerator weighs rivals too roughly to judge."""
    return 1.2 if binary else 0.3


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
    return Case(X, signal, rival_noise(binary), [range(3), range(3, 6)])


def rivals_at_a_fixed_size(rng, binary):
    case = rival_triples(rng, binary)
    case.options["prior"] = bs.FixedSize(4)
    return case


def rivals_beside_strong_columns(rng, binary):
    X = rng.normal(size=(300 if binary else 150, 1000))
    signal = X[:, :3].sum(axis=1)
    X[:, 3:6] = rival_of(rng, signal, 3)
    signal += (1 if binary else 3) * (X[:, 6] - X[:, 7])
    return Case(X, signal, rival_noise(binary), [[0, 1, 2, 6, 7], [3, 4, 5, 6, 7]])


def well_hidden_rivals(rng, binary):
    X = rng.normal(size=(250 if binary else 150, 400))
    signal = X[:, :3].sum(axis=1)
    X[:, 3:6] = rival_of(rng, signal, 3, spread=6)
    return Case(X, signal + X[:, 6], rival_noise(binary), [[0, 1, 2, 6], [3, 4, 5, 6]])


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
    return Case(X, first - second, rival_noise(binary), [a + b for a, b in choices])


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


def response(family, signal, noise, rng):
    """y of another family. The signal is in units of the noise, as is a probit model's η."""
    n = len(signal)
    if family == "student":
        return signal + rng.standard_t(3, n)
    if family == "logit":
        return rng.logistic(1.7 * signal) > 0
    if family == "ordinal":
        return np.asarray(pd.qcut(signal + noise, 4, labels=False))
    if family == "cox":
        time, censored = np.exp(-(signal + noise)), np.exp(2 * rng.normal(size=n) + 2)
        return pd.DataFrame({"time": np.minimum(time, censored), "event": time < censored})
    return rng.poisson(np.exp(2 + 0.35 * (signal if family == "poisson" else signal + noise)))


def build(kind, family, grouped, seed):
    """The model, and the explanations that were built into its data."""
    binary = family not in ("gaussian", "student")  # these take the designs with more rows
    rng = np.random.default_rng([seed, list(KINDS).index(kind), binary, grouped])
    case = KINDS[kind](rng, binary)
    noise = rng.normal(size=len(case.X))
    y, groups = case.signal + case.noise * noise, None
    if grouped:
        groups = rng.integers(4, size=len(y))
        y += 2 * case.noise * rng.normal(size=4)[groups]
    if family == "probit":
        y = y > 0
    elif family != "gaussian":
        y = response(family, y / case.noise - noise, noise, rng)
    return bs.Model(case.X, y, groups, family=family, **case.options), case.explanations


class Weights:
    """Each subset's log posterior up to a constant, from the enumerator."""

    def __init__(self, model):
        self.model, self.logs = model, {}

    def add(self, subsets, points=16, again=False):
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

    def heaviest(self, subsets):
        """Those that hold all but a thousandth of their mass, the heaviest first."""
        self.add(subsets)
        ranked = sorted(subsets, key=lambda subset: (-self[subset], sorted(subset)))[:MOST_PARTS]
        shares = special.softmax([self[subset] for subset in ranked])
        return ranked[: np.searchsorted(shares.cumsum(), 0.999) + 1]

    def __getitem__(self, subset):
        return self.logs.get(subset, -np.inf)


def right_answer(model, explanations):
    """The inclusion probabilities of the key columns: those of the explanations with mass."""
    weights, cores = Weights(model), set(map(frozenset, explanations))
    key = sorted(set().union(*cores))
    if len(model.sizes) == 1:  # one slot is left, for any column
        weights.add({core | {j} for core in cores for j in range(len(model.columns))}, 64)
        terms = weights.logs
    else:
        parts = weights.heaviest(cores)
        key = sorted(set().union(explanations[0], *parts))
        for _ in range(2):
            parts = weights.heaviest({*parts, *(part ^ {j} for part in parts[:6] for j in key)})
        others = np.setdiff1d(range(len(model.columns)), key)
        terms = with_other_columns(weights, parts, others)
    return inclusion(terms, key)


def inclusion(terms, key):
    shares = special.softmax(list(terms.values()))
    return pd.Series({j: shares[[j in subset for subset in terms]].sum() for j in key})


def with_other_columns(weights, parts, others):
    """Each part beside the same sample of the other columns, with the sample's importance weights.

    Other columns hardly change the odds between the parts, so most of the sample's noise cancels.
    """
    odds, rng = odds_beside(weights, parts[0], others), np.random.default_rng(0)
    drawn = rng.random((SAMPLED, len(others))) < special.expit(odds)
    drawn, counts = np.unique(drawn, axis=0, return_counts=True)
    factors = {
        part | set(others[row].tolist()): np.log(count) - odds[row].sum()
        for row, count in zip(drawn, counts, strict=True)
        for part in parts
    }
    weights.add(factors, again=True)
    weights.add(sorted(factors, key=lambda s: -weights[s] - factors[s])[:40], 64, again=True)
    return {subset: weights[subset] + factor for subset, factor in factors.items()}


def odds_beside(weights, part, others):
    weights.add({part | {j} for j in others}, 2)
    return np.minimum([weights[part | {j}] - weights[part] for j in others], 0)


def thorough_answer(model, explanations, visited):
    """Slower, and right too where the mass is spread far from the explanations built in."""
    key = sorted(set().union(*explanations))
    if len(model.sizes) == 1:
        return inclusion(terms_at_a_fixed_size(Weights(model), explanations), key)
    if len(key) > MOST_KEY:
        return right_answer(model, explanations)
    return inclusion(terms_of_every_part(Weights(model), key, visited), key)


def terms_at_a_fixed_size(weights, explanations):
    """Every swap from the heaviest subsets, until they stay the same; the rest by a sample."""
    columns, size = range(len(weights.model.columns)), weights.model.sizes[0]
    weights.add({frozenset(core) | {j} for core in explanations for j in columns})
    before, rng = None, np.random.default_rng(0)
    while (beam := sorted(weights.logs, key=weights.logs.get)[-BEAM:]) != before:
        weights.add({one - {i} | {j} for one in beam for i in one for j in columns}, 4)
        before = beam
    weights.add(beam, 1024, again=True)
    terms = dict(weights.logs)
    rest = {frozenset(rng.choice(columns, size, False).tolist()) for _ in range(THOROUGH)}
    factor = np.log(math.comb(len(columns), size) / len(rest))
    weights.add(rest, 4)
    return {subset: weights[subset] + factor for subset in rest} | terms


def terms_of_every_part(weights, key, visited):
    """Truncated importance sampling: any subset of the key columns, beside any of the others.

    Two proposals come from the enumerator alone. Eight more follow the draws, by their size, and
    so reach the tail of large subsets. The weights are the enumerator's in either case.
    """
    p = len(weights.model.columns)
    parts = [frozenset(one) for k in range(len(key) + 1) for one in itertools.combinations(key, k)]
    weights.add(parts, 4)
    shares, others = special.softmax([weights[one] for one in parts]), np.setdiff1d(range(p), key)
    odds = odds_beside(weights, parts[shares.argmax()], others)
    proposals = [(shares, odds), (shares**0.5 / np.sum(shares**0.5), odds + np.log(2))]
    for alike in np.array_split(visited[np.argsort((visited >= 0).sum(axis=1))], 8):
        chances = (np.bincount(alike[alike >= 0], minlength=p) + 0.5) / (len(alike) + 1)
        held = Counter(frozenset(key).intersection(subset) for subset in alike.tolist())
        seen = np.array([held[part] for part in parts]) / len(alike)
        proposals.append((seen, special.logit(chances[others])))
    shares, odds = map(np.array, zip(*proposals, strict=True))
    rng, subsets, proposed = np.random.default_rng(0), [], []
    absent = special.log_expit(-odds).sum(axis=1)
    for i in np.arange(THOROUGH) % len(proposals):
        part = rng.choice(len(parts), p=shares[i])
        row = rng.random(len(others)) < special.expit(odds[i])
        subsets.append(parts[part] | set(others[row].tolist()))
        proposed.append(special.logsumexp(odds @ row + absent, b=shares[:, part]))
    weights.add(set(subsets), 4)
    weights.add([s for s, _ in Counter(subsets).most_common(BEAM)], 256, again=True)
    ratios = special.softmax(np.subtract([weights[subset] for subset in subsets], proposed))
    terms = {}
    for subset, ratio in zip(subsets, np.log(ratios.clip(1e-300, THOROUGH**-0.5)), strict=True):
        terms[subset] = np.logaddexp(terms.get(subset, -np.inf), ratio)
    return terms


def outcome(kind, family, grouped, seed, time_limit):
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    model, explanations = build(kind, family, grouped, seed)
    began = time.process_time()
    post = bs.sample(model, cores=1, random_seed=seed, progressbar=False, time_limit=time_limit)
    seconds, right = time.process_time() - began, right_answer(model, explanations)
    if (post.pip[right.index] - right).abs().max() > CLOSER_LOOK:
        right = thorough_answer(model, explanations, post.draws.subset)
    return {
        "kind": kind,
        "model": family,
        "grouped": grouped,
        "seed": seed,
        "error": (post.pip[right.index] - right).abs().max(),
        "warned": len(post.warnings) > len(model.warnings),
        "seconds": seconds,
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
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=["gaussian", "probit"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--time-limit", type=float, help="per run; by default that of bs.sample")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    settings = itertools.product(options.kinds or KINDS, options.families, (False, True), seeds)
    tasks, runs = [delayed(outcome)(*setting, options.time_limit) for setting in settings], []
    for run in Parallel(-1, return_as="generator")(tasks):
        runs.append(run)
        print(f"{len(runs)} of {len(tasks)}:", *run.values(), file=sys.stderr)
    return int(not verdict(runs))


if __name__ == "__main__":
    sys.exit(main())
