"""Time and memory through the interfaces that users call, against the project's own budgets."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from designs import blocks_of_twenty
from enumeration import row, timed

import bayesieve as bs

_ONE_SIZE = """
import json, re, sys, time, warnings
import bayesieve as bs
from designs import blocks_of_twenty
from bayesieve.inference.sampling.chain import Chain

def timed_draw(self, *arguments, draw=Chain.draw):
    began, tuned = time.thread_time(), self.tuned == self.tune
    drawn = draw(self, *arguments)
    spent.append((time.thread_time() - began) * tuned)
    return drawn

warnings.simplefilter("ignore")
n, p, draws = map(int, sys.argv[1:])
spent, Chain.draw = [], timed_draw
model = bs.ProbitMixed(*blocks_of_twenty(n, p, True), prior=bs.FixedSize(30), g=50,
                       variance_prior=(2, 1))
bs.sample(model, draws, tune=100, random_seed=1).summary()
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([sum(spent) / (4 * draws) * 1e3, int(peak) / 1024]))
"""

_PEAK = """
import re, sys, warnings
import bayesieve as bs
from designs import blocks_of_twenty

def held(key):
    return 1024 * int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

def fit(X, y, groups):
    model = bs.Model(X, y, family=sys.argv[1])
    bs.sample(model, 100, tune=100, cores=2, random_seed=1, progressbar=False).summary()

warnings.simplefilter("ignore")
binary, (n, p) = sys.argv[1] != "gaussian", map(int, sys.argv[2:])
for shape in (1000, 100), (50, 2100):  # to load the libraries and both kinds of kernel
    fit(*blocks_of_twenty(*shape, binary))
before = held("VmRSS")
fit(*blocks_of_twenty(n, p, binary))
print((held("VmHWM") - before) / (8 * n * p))
"""

_FIRST = """
import os, sys, tempfile, time
with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
    import bayesieve as bs
    from designs import blocks_of_twenty

    X, y, _ = blocks_of_twenty(300, int(sys.argv[2]), sys.argv[1] != "gaussian")
    bs.sample(bs.Model(X, y, family=sys.argv[1]), random_seed=1, progressbar=False).summary()
    print(time.process_time())
"""


def once(call):
    return timed(call, budget=1e-9)


def python(*arguments, cwd=Path(__file__).parent):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=cwd).stdout


def to_a_precision():
    X, y, study = bs.datasets.breast_er()
    demo = bs.ProbitMixed(X, y, study, prior=bs.FixedSize(30), g=50, variance_prior=(2, 3))
    fixed = {"prior": bs.FixedSize(30), "variance_prior": (2, 1)}
    slides = bs.ProbitMixed(*blocks_of_twenty(497, 19_000, True), **fixed, g=50)
    hard = bs.ProbitMixed(*blocks_of_twenty(497, 19_000, True, scale=2), **fixed, g="n")
    many = blocks_of_twenty(2000, 2000, True)[:2], np.arange(2000) % 500
    models = {
        "the demo's model": demo,
        "the slides' size": slides,
        "the same, nearly separable": hard,
        "n = p = 2,000 in 500 groups": bs.ProbitMixed(
            *many[0], many[1], g="n", variance_prior=(2, 1)
        ),
    }
    rows = []
    for name, model in models.items():
        seconds, post = once(lambda model=model: bs.sample(model, random_seed=1, progressbar=False))
        reached = f"error {post.info['largest_mcse']:.4f}, R-hat {post.info['largest_r_hat']:.3f}"
        rows.append(row(f"sample, {name}: {reached}", "budget", seconds, 60, 1))
        if model is slides:
            rows += after_sampling(post, seconds)
    return rows


def after_sampling(post, fit):
    X = post.model.X
    with tempfile.TemporaryDirectory() as folder:
        uses = {
            "summary": post.summary,
            "predict_interval": lambda: post.predict_interval(X),
            "credible_sets": post.credible_sets,
            "idata": lambda: post.idata,
            "inclusion plot": lambda: bs.plots.inclusion(post).figure.savefig(f"{folder}/plot.png"),
            "save": lambda: post.save(f"{folder}/post.nc"),
            "load": lambda: bs.load(f"{folder}/post.nc"),
            "report": lambda: bs.write_report(post, f"{folder}/report.html"),
        }
        rows = [
            row(f"... then {use}", "the fit", once(call)[0], fit, 1) for use, call in uses.items()
        ]
    plt.close("all")
    return rows


def tenfold():
    """Time per draw and peak memory of four chains, each size in a process of its own (Linux)."""
    sizes = (497, 19_000, 1000), (497, 19_000, 8000), (497, 190_000, 1000), (4970, 19_000, 300)
    base, longer, wide, tall = (json.loads(python("-c", _ONE_SIZE, *size)) for size in sizes)
    rows = [
        row(f"peak memory at the slides' size, {draws:,} draws", "budget", found[1], 1500, 1, "MB")
        for draws, found in ((1000, base), (8000, longer))
    ]
    for name, found in (("p", wide), ("n", tall)):
        for what, unit, place in (("time per draw", "ms", 0), ("peak memory", "MB", 1)):
            task = f"{what} at ten times {name}"
            rows.append(row(task, "tenfold", found[place], 10 * base[place], 1, unit))
    return rows


def peak_memory(shapes=((50, 500_000), (500, 50_000), (15_000, 1500), (250_000, 100))):
    """Of model, four chains on two threads and summary, with the user's own X (Linux)."""
    rows = []
    for family in ("gaussian", "probit"):
        for n, p in shapes:
            ratio = float(python("-c", _PEAK, family, n, p))
            rows.append(row(f"peak memory, {family}, {n:,} × {p:,}", "budget", ratio, 4, 1, "× X"))
    return rows


def first_result():
    """From the start of Python to a summary, with nothing compiled."""
    rows = []
    for family, p in ("gaussian", 200), ("gaussian", 5000), ("probit", 200):
        seconds = float(python("-c", _FIRST, family, p))
        rows.append(row(f"first result, {family}, p = {p:,}", "budget", seconds, 30, 1, "CPU s"))
    return rows


def new_processes():
    script = (
        "import bayesieve as bs; X, y, study = bs.datasets.breast_er();"
        "bs.sample(bs.ProbitMixed(X.iloc[:, :50], y, study, g='n')).summary()"
    )
    rows = [
        row(
            "sample, small problem in a new process",
            "budget",
            timed(lambda: python("-c", script), 8)[0],
            8,
            1,
        )
    ]
    X, y, groups = blocks_of_twenty(497, 19_000, True)
    table = pd.DataFrame(X.round(3)).add_prefix("gene").assign(y=y, study=groups)
    with tempfile.TemporaryDirectory() as folder:
        table.rename(index="sample{}".format).rename_axis("sample").to_csv(f"{folder}/data.csv")
        options = "--response y --groups study --prior fixed:30 --g 50"
        commands = {
            "demo": "demo",
            "fit, the slides' size": f"fit data.csv {options} -o fit",
            "predict, the slides' size": "predict fit/result.nc data.csv -o scores.csv",
        }
        for name, command in commands.items():
            began = time.perf_counter()
            python("-m", "bayesieve", *command.split(), cwd=folder)
            rows.append(row(f"bayesieve {name}", "budget", time.perf_counter() - began, 60, 1))
    return rows


DEFAULT = to_a_precision, tenfold, peak_memory, first_result, new_processes
