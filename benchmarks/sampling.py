"""The efficiency of `bs.sample` beside other samplers.

E = (the variance of each inclusion probability between independent chains, summed over the
columns) × (CPU seconds per chain, with tuning and without compilation). Lower is better.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from designs import of_family
from enumeration import row

import bayesieve as bs

CHAINS, SECONDS = 6, 6


def efficiency(pips, seconds):
    return np.var(pips, axis=0, ddof=1).sum() * seconds


def chains_of(model, seconds=SECONDS, **options):
    """Each chain's inclusion probabilities, and the CPU seconds of a whole call for one chain."""

    def run(draws, seed):
        began = time.process_time()
        post = bs.sample(model, draws, chains=1, random_seed=seed, progressbar=False, **options)
        return post.pip.to_numpy(), time.process_time() - began

    bs.sample(model, 20, tune=0, chains=1, progressbar=False, **options)
    short, long = run(100, 0)[1], run(2100, 0)[1]
    draws = 100 + int(2000 * max(seconds - short, 1) / max(long - short, 0.1))
    pips, spent = zip(*(run(draws, seed + 1) for seed in range(CHAINS)), strict=True)
    return np.array(pips), np.mean(spent)


def compared(task, rival, ours, theirs, target):
    """A row for two sides' chains. It also says how far apart their answers are, beside chance."""
    gaps = ours[0].mean(axis=0) - theirs[0].mean(axis=0)
    chance = sum(np.var(pips, axis=0, ddof=1).sum() / len(pips) for pips, _ in (ours, theirs))
    apart = f"squared gap {gaps @ gaps:.2g}, by chance {chance:.2g}, largest {abs(gaps).max():.2g}"
    return row(task, f"{rival} ({apart})", efficiency(*ours), efficiency(*theirs), target, "E")


def published_moves():
    X, y, study = bs.datasets.breast_er()
    model = bs.ProbitMixed(X, y, study, prior=bs.FixedSize(30), g=50, variance_prior=(2, 3))
    sides = chains_of(model), chains_of(model, moves="published")
    return [compared("breast_er, size 30, g = 50", "the published moves", *sides, 300)]


def millipede():
    """With our likelihood and size prior, and our slab or the nearest that it has.

    It gets the better of two subset sizes. MILLIPEDE_PYTHON names an interpreter that has it.
    """
    python = os.environ.get("MILLIPEDE_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import millipede"], capture_output=True).returncode:
        print("millipede is not installed, so it is left out.", file=sys.stderr)
        return []
    script, rows = Path(__file__).with_name("rival_millipede.py"), []
    sizes = {"logit": (128, 512), "negative-binomial": (128, 512), "gaussian": (8192, 16384)}
    for family in sizes:
        X, y, _ = of_family(family, 500, 19_000)
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        model, theirs = bs.Model(X, y, family=family, g="n"), []
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/data.npz", X=X, y=y, prior=[model.prior.a, model.prior.b])
            for size in sizes[family]:
                arguments = [folder, family, size, CHAINS, SECONDS]
                subprocess.run([python, script, *map(str, arguments)], check=True)
                found = np.load(f"{folder}/found.npz")
                theirs.append((found["pips"], float(found["seconds"])))
        best = min(theirs, key=lambda chains: efficiency(*chains))
        rows.append(compared(f"p = 19,000, {family}", "millipede", chains_of(model), best, 200))
    return rows


def every_family():
    """Default runs, in seconds on all cores. COUNTS_SCRNA names sc_mixology's counts, as a CSV."""
    families = "poisson", "negative-binomial", "student", "ordinal", "cox"
    models = {f"p = 19,000, {f}": bs.Model(*of_family(f, 500, 19_000), family=f) for f in families}
    X, y, treatment = bs.datasets.survival_breast()
    models["survival_breast"] = bs.Model(X, y, family="cox", covariates=treatment)
    if path := os.environ.get("COUNTS_SCRNA"):
        cells = pd.read_csv(path)
        y, depth, others = cells.iloc[:, 2], cells["total_counts"], cells.iloc[:, 3:]
        X, known = np.log1p(others.div(depth, axis=0) * 1e4), {"offset": np.log(depth)}
        model = bs.Model(X, y, cells["cell_line"], family="negative-binomial", **known)
        models[f"{y.name} on the other transcripts"] = model
    rows = []
    for name, model in models.items():
        bs.sample(model.replace(X=model.X.iloc[:, :5]), 20, tune=0, chains=1, progressbar=False)
        began = time.perf_counter()
        stopped = bs.sample(model, random_seed=1, progressbar=False).info["stopped"]
        rows.append(row(f"{name}: to the {stopped}", "budget", time.perf_counter() - began, 60, 1))
    return rows


DEFAULT = published_moves, millipede, every_family
