"""Files of format 2, against the numbers that the release which wrote them gave."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import bayesieve as bs
from bayesieve.inference.results import storage

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

DATA = Path(__file__).parents[1] / "data" / "format_2"


@pytest.mark.parametrize(
    "name", ["exact_linear", "exact_probit", "sampled_linear", "sampled_logit"]
)
def test_the_numbers_are_those_of_the_release(tmp_path, name):
    path, recorded = tmp_path / "old.nc", json.loads((DATA / "recorded.json").read_text())[name]
    path.write_bytes(gzip.decompress((DATA / f"{name}.nc.gz").read_bytes()))
    assert storage.read(path)[0] == 2
    post = bs.load(path)
    assert post.model.family.name == recorded["family"]
    # Exact probit predictions are averages of 16,000 draws, which are made anew.
    drawn = 4 * 0.5 * np.sqrt(2 / 16_000) if name == "exact_probit" else 1e-8
    predicted = post.predict(**post.model.design.samples(np.arange(4)))
    assert predicted.tolist() == pytest.approx(recorded["predicted"], abs=drawn)
    assert post.pip.tolist() == pytest.approx(recorded["pip"], abs=1e-10)
    coefficients = post.summary()["coef_mean"].sort_index()
    assert coefficients.tolist() == pytest.approx(recorded["coef_mean"], abs=1e-8)
