"""Nothing that goes wrong late in a run loses its draws."""

import numpy as np
import pytest
from simulate import problem

import bayesieve as bs
from bayesieve.inference.sampling import diagnostics


@pytest.mark.parametrize("kind", [np.random.Philox, np.random.MT19937, np.random.SFC64])
@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
def test_any_generator_runs_and_resumes(kind, tmp_path):
    model = bs.Linear(*problem()[:2])

    def run(draws, **options):
        return bs.sample(model, draws, 40, random_seed=np.random.Generator(kind(1)), **options)

    run(50, checkpoint=tmp_path / "run")
    assert run(100, checkpoint=tmp_path / "run").pip.equals(run(100).pip)


def test_ctrl_c_during_the_last_diagnostics_keeps_the_run(monkeypatch):
    model = bs.Linear(*problem()[:2])
    whole, diagnose = bs.sample(model, 1000, random_seed=0), diagnostics.diagnose

    def interrupted_once(*arguments):
        monkeypatch.setattr(diagnostics, "diagnose", diagnose)
        raise KeyboardInterrupt

    monkeypatch.setattr(diagnostics, "diagnose", interrupted_once)
    try:
        assert bs.sample(model, 1000, random_seed=0).pip.equals(whole.pip)
    except KeyboardInterrupt:
        pytest.fail("the run was lost")


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
def test_a_long_run_survives_a_variance_that_the_data_leave_free():
    X, y, _ = problem()
    model = bs.Linear(X, y, groups=["only"] * len(y))
    post = bs.sample(model, 40_000, chains=2, random_seed=0)
    assert np.median(post.draws.covariance) < 10
    assert bs.compare(post, bs.exact(model))["z"].abs().max() < 4
