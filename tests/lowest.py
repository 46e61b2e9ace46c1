"""A short tour of the product, which `./run lowest` takes at the lowest allowed versions."""

import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from distributed import Client
from packaging.requirements import Requirement
from packaging.version import Version

import bayesieve as bs
from bayesieve.sklearn import SelectionRegressor


def check_versions():
    """A floor that another package overrules would never be tried."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for wanted in map(Requirement, project["dependencies"] + extras["dask"] + extras["sklearn"]):
        (floor,) = (bound.version for bound in wanted.specifier if bound.operator == ">=")
        found = version(wanted.name)
        assert Version(found) == Version(floor), f"{wanted}, but {found} is installed"


def fit_save_and_load(model, folder):
    exact = bs.exact(model, progressbar=False)
    sampled = bs.sample(model, random_seed=0, progressbar=False, checkpoint=folder / "run.npz")
    np.testing.assert_allclose(sampled.pip, exact.pip, atol=0.05)  # five times its precision
    for post in (exact, sampled):
        post.save(folder / "result.nc")
        loaded = bs.load(folder / "result.nc")
        pd.testing.assert_frame_equal(loaded.summary(), post.summary())
        pd.testing.assert_series_equal(loaded.predict(model.X), post.predict(model.X))
        assert len(az.summary(loaded.idata))
        bs.write_report(loaded, folder / "report.html")
    (folder / "run.npz").unlink()


def read_tables(table, folder):
    writers = {"csv": table.to_csv, "parquet": table.to_parquet, "xlsx": table.to_excel}
    for suffix, write in writers.items():
        write(path := folder / f"table.{suffix}")
        np.testing.assert_allclose(bs.read_table(path), table)


def main(folder):
    check_versions()
    cells, graph, pathways = bs.datasets.sachs()
    cells = np.log(cells[:90]).rename(index=lambda row: f"cell {row}")
    X, y, plate = cells.drop(columns="AKT"), cells["AKT"], np.resize(list("abc"), 90)
    linear = bs.Linear(X, y, knowledge=bs.PathwayDistance(pathways, graph, strength=-1))
    probit = bs.ProbitMixed(X[["ERK", "PKA", "RAF"]], y > y.median(), plate)
    read_tables(cells, folder)
    for model in (linear, probit):
        fit_save_and_load(model, folder)
    assert "ERK" in bs.refit(probit).columns
    assert SelectionRegressor().fit(X, y).score(X, y) > 0.5
    with Client(
        processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as client:
        folds = bs.cross_validate(linear, 3, client=client, random_seed=0, progressbar=False)
    assert folds.stability.index[0] == "ERK"
    with linear.to_pymc() as in_pymc:
        idata = pm.sample(100, tune=100, chains=2, cores=1, random_seed=0, progressbar=False)
    assert bs.from_pymc(idata, in_pymc).pip.idxmax() == "ERK"
    print("The lowest versions work.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
