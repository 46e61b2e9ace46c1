"""`bs.sample` beside susieR, each at its defaults, from the arrays to the credible sets.

Times are CPU seconds, with all chains counted and BLAS on one thread for both. RSCRIPT names an
Rscript that has susieR and jsonlite, and FIRST_SEED picks other responses.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from designs import crossed, sparse_problem
from enumeration import row
from threadpoolctl import threadpool_limits

import bayesieve as bs

RESPONSES = {"expression": 20, "genotypes": 20, "tall": 4}
TARGETS = {"expression": 2, "genotypes": 1, "tall": 2}
FIRST_SEED = int(os.environ.get("FIRST_SEED", "100"))


def ours(X, y, seed):
    began = time.process_time()
    with threadpool_limits(1):
        post = bs.sample(bs.Linear(X, y), random_seed=seed, progressbar=False, cores=1)
        sets = list(post.credible_sets()["columns"])
    seconds = time.process_time() - began
    return {"seconds": seconds, "pip": post.pip, "sets": sets, "fitted": post.predict(X)}


def theirs(rscript, problems):
    with tempfile.TemporaryDirectory() as folder:
        for number, (X, y, _) in enumerate(problems):
            X.T.tofile(f"{folder}/X{number}")
            y.tofile(f"{folder}/y{number}")
        command = [rscript, Path(__file__).with_name("rival_susie.R"), folder, str(len(problems))]
        subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        return json.loads(Path(folder, "found.json").read_text())


def quality(found, problem):
    """The list is that of a false discovery rate of 0.1. The error is on new y at the same rows."""
    (_, y, truth), pip = problem, np.asarray(found["pip"])
    ranked = np.argsort(-pip)
    listed = ranked[(1 - pip[ranked]).cumsum() / np.arange(1, len(pip) + 1) <= 0.1]
    holding = [np.isin(members, truth.columns).any() for members in found["sets"]]
    return {
        "seconds": found["seconds"],
        "true, listed": np.isin(listed, truth.columns).sum(),
        "false, listed": np.isin(listed, truth.columns, invert=True).sum(),
        "true sets": sum(holding),
        "false sets": len(holding) - sum(holding),
        "columns in sets": sum(map(len, found["sets"])),
        "test error": 1 + np.mean((found["fitted"] - truth.mean) ** 2) / np.var(y - truth.mean),
    }


def susie():
    if not (rscript := os.environ.get("RSCRIPT") or shutil.which("Rscript")):
        print("R is not installed, so susieR is left out.", file=sys.stderr)
        return []
    rows = []
    for name, count in RESPONSES.items():
        problems = [sparse_problem(name, FIRST_SEED + number) for number in range(count)]
        ours(*sparse_problem(name, 0)[:2], 0)  # to load all that it needs
        found = [ours(X, y, seed) for seed, (X, y, _) in enumerate(problems)]
        own, other = (
            pd.DataFrame(map(quality, side, problems, strict=True))
            for side in (found, theirs(rscript, problems))
        )
        table = {
            "ours": own.mean(),
            "susieR": other.mean(),
            "error of the gap": (own - other).sem(),
        }
        print(name, pd.DataFrame(table).round(3), sep="\n", file=sys.stderr)
        seconds = own["seconds"].mean(), other["seconds"].mean()
        rows.append(row(f"{name}, at the defaults", "susieR", *seconds, TARGETS[name], "CPU s"))
    return rows


def converged(task, model, budget):
    """A row for a default run's CPU seconds, and its result."""
    bs.sample(model, 20, tune=0, chains=1, progressbar=False)
    began = time.process_time()
    post = bs.sample(model, random_seed=1, progressbar=False, time_limit=60)
    task = f"{task}: stopped at the {post.info['stopped']}, error {post.mcse.max():.3f}"
    return row(task, "budget", time.process_time() - began, budget, 1, "CPU s"), post


def crowded_and_crossed():
    rows = [
        converged(name, bs.Linear(*sparse_problem(name, FIRST_SEED)[:2]), 30)[0]
        for name in ("crowded", "crowded, in blocks")
    ]
    for family in ("gaussian", "probit"):
        model = bs.Model(*crossed(family == "probit", FIRST_SEED), family=family)
        seconds, post = converged(task := f"crossed, {family}", model, 20)
        with tempfile.TemporaryDirectory() as folder:
            post.save(path := Path(folder, "result.nc"))
            rows += [
                seconds,
                row(f"{task}, saved", "budget", path.stat().st_size / 1e6, 20, 1, "MB"),
            ]
    return rows


DEFAULT = susie, crowded_and_crossed
