"""Against exact enumeration at 2,000 columns, where the screen and the learned proposals work."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from contents import counted

import bayesieve as bs
from bayesieve.inference.kernels.types import Schedule
from bayesieve.inference.sampling import tuning

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

Z = 4.5  # 40 comparisons a test


@cache
def enumerated(family):
    """Blocks of 20 near-twins on few rows, so that the screen's approximation is a poor one."""
    rng = np.random.default_rng(0)
    n = 30 if family == "gaussian" else 60
    X = rng.normal(size=(n, 100)).repeat(20, axis=1) + 0.25 * rng.normal(size=(n, 2000))
    y = X[:, 0] - 0.8 * X[:, 20] + rng.normal(size=n)
    if family == "gaussian":
        return bs.exact(bs.Linear(X, y, prior=bs.BetaBinomial.expecting(5, 2000, max_size=2)))
    model = bs.Model(X, y > 0, family=family, prior=bs.Uniform(max_size=1))
    return bs.exact(model, precision=1e-3)


def largest_z(family, moves):
    """Of the shares of the draws, which show a wrong move more plainly than any estimate does."""
    exact = enumerated(family)
    post = bs.sample(exact.model, 2500, 200, cores=1, random_seed=0, moves=moves)
    post = counted(post)
    assert post.mcse.max() < 0.02, "too imprecise to show anything"
    return bs.compare(post, exact).nlargest(40, "exact")["z"].abs().max()


@pytest.mark.parametrize(
    ("family", "moves"),
    [
        ("gaussian", "default"),
        ("gaussian", Schedule(collapsed=30, tries=32)),
        ("gaussian", Schedule(joint=30, tries=32)),
        ("probit", "default"),
        ("logit", "default"),
    ],
    ids=["default", "collapsed", "joint", "probit", "logit"],
)
@pytest.mark.quick("default", "logit")
def test_the_sampler_is_right(family, moves):
    assert largest_z(family, moves) < Z


def test_a_proposal_whose_bias_is_not_corrected_is_caught(monkeypatch):
    from_shares = tuning.from_shares

    def uncorrected(target, *arguments):
        right = from_shares(target, *arguments)
        return right._replace(bias=0.8 * right.bias + 0.2 * np.log(target.columns))

    monkeypatch.setattr(tuning, "from_shares", uncorrected)
    assert largest_z("gaussian", "default") > Z


@pytest.mark.slow
def test_bugs_planted_in_the_kernels_are_caught(tmp_path):
    """Each test below runs one of the two broken moves. The copy has to be compiled."""
    shutil.copytree(Path(bs.__file__).parent, tmp_path / "bayesieve")
    moves = tmp_path / "bayesieve/inference/kernels/moves"
    for name, right, wrong in (
        ("slots.py", "return chosen, first - evidence", "return chosen, 0.8 * (first - evidence)"),
        ("jump.py", "return subset[:size], g, log_ratio", "return subset[:size], g, log_ratio / 2"),
    ):
        source = (moves / name).read_text(encoding="utf-8")
        assert right in source
        (moves / name).write_text(source.replace(right, wrong), encoding="utf-8")
    jumps = (
        f"{Path(__file__).with_name('test_explanations.py')}::test_jumps_alone_keep_the_posterior"
    )
    tests = [f"{__file__}::test_the_sampler_is_right[{move}]" for move in ("collapsed", "joint")]
    tests += [f"{jumps}[{move}-free]" for move in ("collapsed", "joint", "joint-logit")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "", "--tb=line", *tests],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "5 failed" in done.stdout and "to show anything" not in done.stdout, done.stdout
    assert done.stdout.count(f"< {Z}") >= 5, done.stdout
