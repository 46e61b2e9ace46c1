"""Makes the files of this folder. Once format 2 is released, they must never be made again."""

import gzip
import json
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import bayesieve as bs

HERE = Path(__file__).parent
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(24, 3)).round(2), columns=list("abc"))
site = pd.Series(np.resize(list("xyz"), 24), name="site")
y = (X["a"] + (site == "x") + rng.normal(size=24)).round(2).rename("y")
network = bs.MRF(nx.path_graph("abc"))
short = {"draws": 30, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1}
# The defaults are left alone, so that the files show whether a later change of them leaks in.
FITS = {
    "exact_linear": bs.exact(bs.Linear(X, y, interactions=True, knowledge=network)),
    "exact_probit": bs.exact(bs.ProbitMixed(X, y > 0, site), precision=0.01),
    "sampled_linear": bs.sample(bs.Linear(X, y, groups=site, knowledge=network), **short),
    "sampled_logit": bs.sample(bs.Model(X, y > 0, site, family="logit"), **short),
}

recorded = {}
with tempfile.TemporaryDirectory() as folder:
    for name, post in FITS.items():
        post.save(path := Path(folder) / "result.nc")
        (HERE / f"{name}.nc.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        recorded[name] = {
            "family": post.model.family.name,
            "pip": post.pip.tolist(),
            "coef_mean": post.summary()["coef_mean"].sort_index().tolist(),
            "predicted": post.predict(**post.model.design.samples(np.arange(4))).tolist(),
        }
(HERE / "recorded.json").write_text(json.dumps(recorded, indent=1) + "\n")
