"""Files of format 1, against the numbers that the release which wrote them gave."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

DATA = Path(__file__).parents[1] / "data" / "format_1"
RECORDED = json.loads((DATA / "recorded.json").read_text())


@pytest.fixture
def old(tmp_path):
    def unpack(name):
        path = tmp_path / "old.nc"
        path.write_bytes(gzip.decompress((DATA / f"{name}.nc.gz").read_bytes()))
        return path

    return unpack


def opened_and_saved_again(path):
    post = bs.load(path)
    post.save(path)
    return post, bs.load(path)


@pytest.mark.parametrize("name", ["dates", "categories", "mixed_labels", "no_intercept"])
def test_the_numbers_are_those_of_the_release(old, name):
    for post in opened_and_saved_again(old(name)):
        predicted = post.predict(**post.model.design.samples(np.arange(4)))
        assert post.pip.tolist() == RECORDED[name]["pip"]
        assert predicted.tolist() == pytest.approx(RECORDED[name]["predicted"], abs=1e-10)
        warned = sum("line through the origin" in text for text in post.warnings)
        assert warned == (name == "no_intercept")


def test_the_old_defaults_are_kept_also_for_a_refit(old):
    model = bs.load(old("dates")).model
    assert (model.g, model.variance_prior, model.prior) == (24, (2, 1), bs.BetaBinomial(1, 1))
    rows = np.arange(12)
    assert model.replace(**model.design.samples(rows), y=model.y.iloc[rows]).g == 12
    assert opened_and_saved_again(old("dates"))[1].model.g == 24


def test_dates_given_as_text_find_their_own_draws(old):
    post, days = bs.load(old("dates")), ["2020-10-01", "2020-02-01", "2019-12-31", "2020-01-15"]
    predicted = post.predict(post.model.X[:4], days)
    assert predicted.tolist() == pytest.approx(RECORDED["dates"]["predicted"], abs=1e-10)


@pytest.mark.parametrize("name", ["standardized", "standardized_groups"])
def test_the_command_lines_standardisation_predicts_from_raw_rows(old, tmp_path, name):
    path, new, want = old(name), pd.read_csv(DATA / "standardized.csv"), RECORDED[name]["predicted"]
    out = tmp_path / "out.csv"
    assert main(["predict", str(path), str(DATA / "standardized.csv"), "-o", str(out)]) == 0
    assert pd.read_csv(out)["mean"].tolist() == pytest.approx(want, abs=1e-10)
    for post in opened_and_saved_again(path):
        assert post.predict(new, new["study"]).tolist() == pytest.approx(want, abs=1e-10)
        own = post.predict(**post.model.design.samples(np.array([0, 2])))
        assert own.tolist() == pytest.approx([want[0], want[2]], abs=1e-10)
        assert not any("Python does not" in text for text in post.warnings)
    rows = np.arange(12)
    part = post.model.replace(**post.model.design.samples(rows), y=post.model.y.iloc[rows])
    assert np.array_equal(part.design.training.X, post.model.design.training.X[rows])
    fewer = post.model.replace(X=post.model.X[["c", "a"]])
    assert np.array_equal(
        fewer.design.new_rows(new, new["study"]).X,
        post.model.design.new_rows(new, new["study"]).X[:, [2, 0]],
    )
