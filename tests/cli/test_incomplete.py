"""Incomplete data on the command line."""

import numpy as np
import pandas as pd
import pytest
from simulate import problem

import bayesieve as bs
from bayesieve.cli import main


@pytest.mark.parametrize(("what", "axis"), [("rows", 0), ("columns", 1)])
def test_it_fits_what_is_complete_and_names_the_rest(tmp_path, capsys, what, axis):
    X, y, _ = problem()
    table = X.assign(y=y).rename(index="s{}".format).rename_axis("sample")
    table.loc["s3", "b"] = np.nan
    table.to_csv(tmp_path / "data.csv")
    command = ["fit", str(tmp_path / "data.csv"), "--response", "y", "-o", str(tmp_path / "out")]
    assert main(command) == 2
    assert main([*command, "--drop-incomplete", what]) == 0
    assert f"1 incomplete {what} are left out" in capsys.readouterr().err
    complete = table.dropna(axis=axis)
    expected = bs.exact(bs.Linear(complete.drop(columns="y"), complete["y"])).pip
    np.testing.assert_allclose(bs.load(tmp_path / "out/result.nc").pip, expected)


def test_it_imputes_and_predicts_without_a_column(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, _ = problem()
    X.loc[3, "b"] = np.nan
    X.assign(y=y).to_csv("data.csv", index=False)
    X.drop(columns="a").to_csv("new.csv", index=False)
    (tmp_path / "sets.gmt").write_text("one\t\ta\tb\n=two\t\tc\n")
    fit = "fit data.csv --response y -o out --sets sets.gmt --sensitivity --quiet"
    assert main(fit.split()) == 2 and "with --impute regression" in capsys.readouterr().err
    assert main(f"{fit} --impute regression".split()) == 0
    post = bs.exact(bs.Linear(X, y, impute="regression"))
    tables = {
        "effects": post.effects()[["pip", "mean", "sd"]],
        "summary": post.explain()[["pip", "log_bf_alone"]],
        "pathways": post.pathways({"one": ["a", "b"], "two": ["c"]})[["prior", "posterior"]],
        "sensitivity": bs.sensitivity(post, progressbar=False).pip,
    }
    for name, table in tables.items():
        np.testing.assert_allclose(pd.read_csv(f"out/{name}.csv")[table.columns], table)
    predict = "predict out/result.nc new.csv -o new.out"
    assert main(predict.split()) == 2 and "--absent estimate" in capsys.readouterr().err
    assert main(f"{predict} --absent estimate".split()) == 0
    assert "of the signal" in capsys.readouterr().err
    with pytest.warns(bs.BayesieveWarning):
        expected = post.predict(X.drop(columns="a"), absent="estimate")
    np.testing.assert_allclose(pd.read_csv("new.out")["mean"], expected)
