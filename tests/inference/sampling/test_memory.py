"""What a fit and its file take, and what is refused."""

import subprocess
import sys

import arviz as az
import numpy as np
import pytest
from simulate import problem

import bayesieve as bs
from bayesieve.inference.results import idata
from bayesieve.inference.sampling import conditional
from bayesieve.models import projection

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore the allowance")
def test_a_sparse_matrix_without_room_is_refused_before_it_is_made_dense():
    script = """
import resource, numpy as np, bayesieve as bs
from scipy import sparse
bs.Model
resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
try:
    bs.Model(sparse.eye_array(20_000, format="csr"), np.arange(20_000.0), family="gaussian")
except bs.InputError as error:
    print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "needs about 13.1 GB" in said and "can have 3.0 GB" in said


def test_working_in_parts_changes_no_draw_and_no_estimate(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 2100))
    model = bs.Linear(X, X[:, 5] - X[:, 2050] + rng.standard_normal(40) / 2, prior=bs.Uniform(3))
    whole = bs.sample(model, 60, tune=40, chains=2, random_seed=0)
    monkeypatch.setattr(projection, "_RUN", 512)
    monkeypatch.setattr(conditional, "_ALWAYS_ROOM", 1)
    parts = bs.sample(model, 60, tune=40, chains=2, random_seed=0)
    np.testing.assert_array_equal(parts.draws.subset, whole.draws.subset)
    np.testing.assert_allclose(parts.pip, whole.pip, atol=1e-12)
    np.testing.assert_allclose(parts.mcse, whole.mcse, atol=1e-9)


def test_a_file_leaves_out_only_what_is_large_and_load_rebuilds_it(monkeypatch, tmp_path):
    X, y, groups = problem()
    post = bs.sample(bs.Linear(X, y, groups=groups), 200, tune=50, random_seed=0)
    effects = post.model.factors[0].effects_name
    post.save(tmp_path / "small.nc")
    small = az.from_netcdf(tmp_path / "small.nc")
    assert effects in small["posterior"]
    assert az.loo(small).elpd == pytest.approx(az.loo(post.idata).elpd, abs=1e-3)

    monkeypatch.setattr(idata, "_MOST_SAVED_LOGS", 1000)
    monkeypatch.setattr(idata, "_MOST_SAVED_EFFECTS", 1000)
    post.save(tmp_path / "large.nc")
    large = az.from_netcdf(tmp_path / "large.nc")
    assert "log_likelihood" not in large and effects not in large["posterior"]
    assert large["observed_data"].equals(small["observed_data"])
    assert bs.load(tmp_path / "large.nc").idata.equals(post.idata)
