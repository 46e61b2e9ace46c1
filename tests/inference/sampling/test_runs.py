"""Seeds, stopping, checkpoints, clusters and honest diagnostics."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from contents import same
from simulate import GRAPH, problem

import bayesieve as bs
from bayesieve.inference.kernels.types import Schedule
from bayesieve.inference.sampling import run

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


@pytest.fixture
def model():
    return bs.ProbitMixed(*problem(binary=True), g="n")  # so that many subsets matter


def test_a_seed_fixes_the_draws_on_any_number_of_cores(model):
    one = bs.sample(model, random_seed=1, cores=1)
    assert same(one, bs.sample(model, random_seed=1, cores=2))
    assert not same(one, bs.sample(model, random_seed=2, cores=1))


def test_chains_start_apart():
    X, y, study = bs.datasets.breast_er()
    model = bs.ProbitMixed(X, y, study, prior=bs.FixedSize(5))
    post = bs.sample(model, 20, tune=0, moves=Schedule(), random_seed=0)
    assert (post.pip > 0).sum() == 20


def test_it_runs_to_the_precision_asked_for(model):
    rough, fine = (bs.sample(model, precision=e, random_seed=0) for e in (0.02, 0.003))
    assert fine.mcse.max() <= 0.003 < rough.mcse.max() <= 0.02
    assert fine.info["stopped"] == "precision" and "precision 0.003" in repr(fine)
    assert fine.summary()["r_hat"].max() <= 1.01 and not fine.warnings


def test_a_slow_chain_is_thinned_and_still_right(model):
    post = bs.sample(model, precision=0.004, moves=Schedule(collapsed=1), random_seed=0)
    assert post.info["thin"] > 1 and 4 * post.info["draws"] <= 1.25 / 0.004**2
    assert bs.compare(post, bs.exact(model))["z"].abs().max() < 4


def test_the_time_limit_is_reported(model):
    with pytest.warns(bs.BayesieveWarning, match="time limit came before the precision"):
        post = bs.sample(model, precision=1e-6, time_limit=1)
    assert post.info["stopped"] == "time_limit"


def interrupt_after(monkeypatch, kept):
    extended = run.Run.extended

    def until(self, spread, count):
        if (self.kept if kept else 500 - self.untuned) > (kept or 50):
            raise KeyboardInterrupt
        return extended(self, spread, min(count, 70))

    monkeypatch.setattr(run.Run, "extended", until)


def test_ctrl_c_returns_the_draws_so_far(model, monkeypatch):
    whole = bs.sample(model, 1000, random_seed=0)
    interrupt_after(monkeypatch, 100)
    with pytest.warns(bs.BayesieveWarning, match="interrupted"):
        part = bs.sample(model, 1000, random_seed=0)
    kept = part.info["draws"]
    assert 100 < kept < 1000
    np.testing.assert_array_equal(part.draws.fixed[:kept], whole.draws.fixed[:kept])


def test_a_run_interrupted_while_tuning_resumes(model, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 0)
        bs.sample(model, random_seed=0, checkpoint=tmp_path / "run")
    resumed = bs.sample(model, random_seed=0, checkpoint=tmp_path / "run")
    assert same(resumed, bs.sample(model, random_seed=0))


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"draws": 100}, {"draws": 300}),
        ({"draws": 300}, {"draws": 100}),
        ({"precision": 0.03}, {"precision": 0.015}),
        ({"precision": 0.03}, {"precision": 0.005}),
    ],
)
@pytest.mark.quick("first0-then0")
def test_a_finished_run_is_extended(model, tmp_path, first, then):
    options = {"random_seed": 0, "keep_latent": True}
    bs.sample(model, **first, **options, checkpoint=tmp_path / "run")
    extended = bs.sample(model, **then, **options, checkpoint=tmp_path / "run")
    assert same(extended, bs.sample(model, **then, **options))


def test_a_killed_process_resumes(model, tmp_path):
    path = tmp_path / "run"
    script = f"""
import bayesieve as bs, simulate
from bayesieve.inference.sampling import stopping
stopping._CHECKPOINT_SECONDS = 0
model = bs.ProbitMixed(*simulate.problem(binary=True), g="n")
bs.sample(model, 10**7, tune=20, random_seed=0, checkpoint={str(path)!r})
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as child:
        while not path.exists() and child.poll() is None:
            time.sleep(0.01)
        child.kill()
    resumed = bs.sample(model, 3000, tune=20, random_seed=0, checkpoint=path)
    assert child.returncode == -signal.SIGKILL
    assert same(resumed, bs.sample(model, 3000, tune=20, random_seed=0))


def test_another_jobs_checkpoint_is_refused_and_kept(model, tmp_path):
    bs.sample(model, 50, random_seed=0, checkpoint=tmp_path / "run")
    before = (tmp_path / "run").read_bytes()
    for other, seed in ((model, 1), (model.replace(g=5), 0), (model.replace(y=1 - model.y), 0)):
        with pytest.raises(bs.InputError, match="not a checkpoint of this"):
            bs.sample(other, 50, random_seed=seed, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == before


@pytest.mark.parametrize("seeded", [np.int64, np.random.default_rng])
def test_a_checkpoint_knows_every_kind_of_seed(model, tmp_path, seeded):
    for _ in range(2):
        bs.sample(model, 50, random_seed=seeded(1), checkpoint=tmp_path / "run")
    with pytest.raises(bs.InputError, match="not a checkpoint of this"):
        bs.sample(model, 50, random_seed=seeded(2), checkpoint=tmp_path / "run")


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_draws_even_if_a_worker_dies(monkeypatch):
    from distributed import Client, LocalCluster

    X, y, groups = problem()
    model = bs.Linear(X, y, groups=groups, knowledge=bs.MRF(GRAPH, strength=(-0.5, 0.5)))
    local, extended, killed = bs.sample(model, 500, random_seed=0), run.Run.extended, []
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address=None) as cluster, Client(cluster) as client:

        def with_a_death(self, spread, count):
            if self.untuned < 500 and not killed:
                killed.append(next(iter(client.run(os.getpid).values())))
                os.kill(killed[0], signal.SIGKILL)
            return extended(self, spread, count)

        monkeypatch.setattr(run.Run, "extended", with_a_death)
        assert same(local, bs.sample(model, 500, random_seed=0, client=client))
    assert killed


def test_stuck_chains_warn_and_never_have_small_errors():
    X, y, study = bs.datasets.breast_er()
    model = bs.ProbitMixed(X, y, study, prior=bs.FixedSize(30), g=50)
    with pytest.warns(bs.BayesieveWarning, match="have not mixed.*Sample for longer"):
        post = bs.sample(model, 100, tune=20, moves=bs.PublishedMoves(repeats=20), random_seed=0)
    assert post.summary()["mcse"].head(20).min() > 0.1
    assert post.mcse[post.pip == 0].min() > 0.05


@pytest.mark.parametrize("moves", ["default", bs.PublishedMoves(2, 2), bs.PublishedMoves(2, 1)])
def test_a_flat_target_is_covered_without_a_period(moves):
    X, y, _ = problem()
    twins = bs.Linear(np.column_stack([X["a"], X["a"]]), y, prior=bs.FixedSize(1))
    first = bs.sample(twins, 2000, chains=1, moves=moves, random_seed=0).draws.subset[:, 0]
    for phase in (first[0::2], first[1::2]):
        assert abs(phase.mean() - 0.5) < 4 * 0.5 / 1000**0.5


def test_a_column_that_never_moved_is_reported_so():
    X, y, _ = problem()
    table = bs.sample(bs.Linear(X, y + 50 * X["a"], prior=bs.FixedSize(1)), random_seed=0).summary()
    assert table.loc["a", "pip"] == 1 and not table["moved"].any()
    assert table["ess"].isna().all() and (table["mcse"] > 0).all()


@pytest.mark.parametrize("prior", [None, bs.FixedSize(1)])
def test_one_column_one_group_and_one_new_row(prior):
    X, y, _ = problem(binary=True)
    post = bs.sample(bs.ProbitMixed(X[["a"]], y, ["only"] * 30, prior=prior), random_seed=0)
    assert post.summary().shape[0] == 1 and post.predict_interval(X[:1], "only").shape == (1, 3)


@pytest.mark.slow
def test_separated_classes_and_a_study_of_one_class_stay_finite():
    X, _, _ = problem()
    y = (X["a"] > 0).astype(int)
    model = bs.ProbitMixed(X, y, np.where((y == 1) & (X["b"] > 0), "pure", "mixed"), g=1e4)
    post = bs.sample(model, random_seed=0)
    assert post.pip["a"] > 0.99 and np.isfinite(post.idata["log_likelihood"]["y"]).all()


def test_a_new_studys_effect_is_integrated_over(model):
    from scipy.special import ndtr

    post = bs.sample(model, 1000, random_seed=0)
    draws, row = post.draws, model.X[:1]
    eta = (draws.beta * model.design.matrix()[draws.subset, 0]).sum(axis=1) + draws.fixed[:, 0]
    integrated = ndtr(eta / np.sqrt(1 + draws.covariance[:, 0])).mean()
    assert (
        post.predict(row).item() == post.predict(row, ["new"]).item() == pytest.approx(integrated)
    )
    assert post.predict(row, [0]).item() == pytest.approx(ndtr(eta + draws.effects[:, 0]).mean())


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_reads_the_result_and_agrees_with_its_summary(model):
    post = bs.sample(model, 500, random_seed=0)
    theirs = az.summary(post.idata, var_names="included", round_to="none")
    ours = post.summary().loc[post.idata["posterior"]["candidate"].values]
    np.testing.assert_allclose(theirs[["mean", "mcse_mean"]], ours[["pip", "mcse"]])
    np.testing.assert_allclose(theirs["r_hat"], ours["r_hat"], atol=1e-3)
    assert np.isfinite(az.loo(post.idata).elpd) and az.plot_trace(post.idata, var_names="coef")
    assert "L" not in post.idata["posterior"]


def test_the_latent_variable_is_kept_when_asked_for(model):
    post = bs.sample(model, 50, random_seed=0, keep_latent=True)
    assert ((post.idata["posterior"]["L"] > 0) == model.response.astype(bool)).all()
    assert post.pip.equals(bs.sample(model, 50, random_seed=0).pip)


def test_an_unset_cap_never_binds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 150))
    post = bs.sample(
        bs.Linear(X, X[:, :120].sum(axis=1) + rng.normal(size=400)), 50, 200, 2, random_seed=0
    )
    assert (post.pip[:120] == 1).all()


def test_the_callers_data_is_left_alone():
    X, y, groups = problem(binary=True)
    before = X.copy(), y.copy()
    bs.sample(bs.ProbitMixed(X, y, groups), 50).predict(X)
    pd.testing.assert_frame_equal(X, before[0])
    np.testing.assert_array_equal(y, before[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 100, "precision": 0.1}, "not both"),
        ({"draws": 0}, "draws must be"),
        ({"precision": 2}, "between 0 and 1"),
        ({"chains": 0}, "chains must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"moves": "best"}, "moves must be"),
        ({"moves": "published"}, "FixedSize"),
    ],
)
def test_bad_settings_are_named(model, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.sample(model, **options)


def test_the_package_and_exact_load_neither_pymc_nor_numba():
    script = """
import sys, bayesieve as bs
bs.exact(bs.Linear([[1.0], [2.0], [4.0], [3.0]], [1.0, 2.0, 3.0, 5.0])).summary()
print([name for name in ("pymc", "numba", "matplotlib") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.slow
def test_the_error_covers_a_column_that_is_seldom_out():
    X, y, _ = problem(n=52)
    model = bs.ProbitMixed(X, y > 0, g=30, intercept_sd=1.0, knowledge=bs.MRF(GRAPH, strength=0.4))
    exact = bs.exact(model).pip["a"]
    posts = [bs.sample(model, 2000, tune=100, random_seed=seed) for seed in range(20)]
    assert 0.995 < exact < 0.999
    assert np.mean([abs(post.pip["a"] - exact) < 1.96 * post.mcse["a"] for post in posts]) > 0.85
