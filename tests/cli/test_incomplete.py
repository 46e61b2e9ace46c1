"""`bayesieve fit --drop-incomplete`."""

import numpy as np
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
