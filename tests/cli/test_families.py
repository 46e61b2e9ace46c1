"""`bayesieve fit` and `predict` in each family give what Python gives."""

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli import main

QUICK = "--engine sample --draws 300 --tune 100 --seed 0 --quiet"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    ids = pd.Index([f"s{i}" for i in range(80)], name="sample")
    table = pd.DataFrame(rng.normal(size=(80, 3)), ids, ["a", "b", "c"])
    table["size"], table["copies"] = rng.integers(100, 900, 80), rng.integers(1, 4, 80)
    return table


def fitted(table, options, for_predict=""):
    table.to_csv("data.csv")
    assert main(f"fit data.csv {options} {QUICK} -o fit".split()) == 0
    assert main(f"predict fit/result.nc data.csv {for_predict} -o new.csv".split()) == 0
    post = bs.load("fit/result.nc")
    assert list(post.pip.index) == ["a", "b", "c"] and post.pip["a"] > 0.95
    return post, pd.read_csv("new.csv", index_col=0)


def test_counts_with_an_exposure_and_weights(table, capsys):
    table["y"] = np.random.default_rng(1).poisson(table["size"] / 100 * np.exp(table["a"]))
    options = "--response y --exposure size --weights copies"
    post, new = fitted(table, options, "--exposure size")
    assert post.model.family.name == "negative-binomial"
    np.testing.assert_array_equal(post.model.weights, table["copies"])
    np.testing.assert_allclose(new["mean"], post.predict(table, offset=np.log(table["size"])))
    assert main(["predict", "fit/result.nc", "data.csv", "-o", "other.csv"]) != 0
    assert "--exposure" in capsys.readouterr().err


def test_survival_times_with_words_for_events(table):
    rng = np.random.default_rng(1)
    table["months"] = rng.exponential(np.exp(-1.5 * table["a"]))
    table["status"] = np.where(rng.random(80) < 0.8, "1:DECEASED", "0:LIVING")
    options = "--response months --event status --positive 1:DECEASED --exclude size copies"
    post, new = fitted(table, options, "--times 0.5")
    np.testing.assert_array_equal(post.model.response[:, 1], table["status"] == "1:DECEASED")
    np.testing.assert_allclose(
        new["survival to 0.5"], post.predict_survival(table, times=0.5).iloc[0]
    )


def test_classes_in_a_given_order(table):
    latent = np.random.default_rng(1).logistic(3 * table["a"])
    table["grade"] = np.array(["low", "mid", "high"])[np.digitize(latent, [-1, 1])]
    post, new = fitted(table, "--response grade --order low mid high --exclude size copies")
    assert post.model.labels == ("low", "mid", "high") and post.effects().loc["a", "lower"] > 0
    np.testing.assert_allclose(new["probability of high"], post.predict(table)["high"])
    assert new["label"][table["a"].idxmax()] == "high"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--response gap", "Drop them with --drop-incomplete rows."),
        ("--response a", "or pass --drop-incomplete rows or columns."),
        ("--response copies --family logit --exclude gap", "use --family ordinal."),
    ],
)
def test_a_remedy_is_an_option_of_the_command(table, capsys, options, remedy):
    table.assign(gap=table["b"].mask(table.index == "s3") ** 2).to_csv("data.csv")
    assert main(f"fit data.csv {options}".split()) == 2
    assert remedy in capsys.readouterr().err
