"""Made the files of this folder. Run it there, with release 0.1.0 installed."""

import gzip
import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import bayesieve as bs
from bayesieve.cli import main

HERE = Path.cwd()
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(5, 1, size=(24, 3)).round(2), columns=list("abc"))
level = np.arange(24) % 4
y = (2 * X["a"] + 3 * level + rng.normal(size=24)).round(2).rename("y")
days = pd.Series(pd.to_datetime(["2020-10-01", "2020-02-01", "2019-12-31", "2020-01-15"])[level])
codes = pd.Series(np.array([10, 2, 1, 3])[level], dtype="category", name="dose")
mixed = pd.Series(np.array([1, "1.0", True, "x"], object)[level], name="site")
MODELS = {
    "dates": bs.Linear(X, y, groups=days.rename("run")),
    "categories": bs.Linear(
        X.assign(c=codes[::-1].array), y.round().astype(int).astype("category"), covariates=codes
    ),
    "mixed_labels": bs.Linear(X, y, groups=mixed),
    "no_intercept": bs.Linear(X, y, intercept=False),
}


def record(name, post, predicted):
    (HERE / f"{name}.nc.gz").write_bytes(gzip.compress(Path("result.nc").read_bytes(), mtime=0))
    return {"pip": post.pip.tolist(), "predicted": predicted.tolist()}


recorded = {}
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    for name, model in MODELS.items():
        post = bs.sample(model, draws=30, tune=50, chains=2, cores=1, random_seed=1)
        post.save("result.nc")
        recorded[name] = record(name, post, post.predict(**model.samples(np.arange(4))))
    table = X.mul(1 + 9 * (level % 2), axis=0).round(2).assign(y=y, study=level % 2 + 1)
    table = table.assign(size=10 * table["study"]).rename(index="s{}".format).rename_axis("sample")
    table.to_csv("data.csv")
    table.assign(study=table["study"].replace({2: 3})).to_csv(HERE / "standardized.csv")
    fit = "fit data.csv --response y --standardize-within study --draws 30 --tune 50 --chains 2"
    for name, more in (("standardized", ""), ("standardized_groups", "--groups study")):
        main(f"{fit} --cores 1 --seed 1 -o . --overwrite {more}".split())
        main(["predict", "result.nc", str(HERE / "standardized.csv"), "-o", f"{name}.csv"])
        recorded[name] = record(name, bs.load("result.nc"), pd.read_csv(f"{name}.csv")["mean"])
(HERE / "recorded.json").write_text(json.dumps(recorded) + "\n")
