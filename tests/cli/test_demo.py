import functools
from dataclasses import replace
from pathlib import Path

import pytest

import bayesieve as bs
from bayesieve.cli import main

COMMAND = ["demo", "--genes", "16", "--cores", "1", "--quiet"]


@pytest.fixture(autouse=True)
def short_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short = functools.partial(bs.sample, draws=300, tune=200)
    monkeypatch.setattr("bayesieve.inference.sampling.sample.sample", short)


def test_the_demo_agrees_and_keeps_an_earlier_report(capsys):
    Path("bayesieve-demo.html").write_text("earlier")
    assert main(COMMAND) == 0
    printed = capsys.readouterr().out
    assert "TFF3" in printed and "The sampler agrees" in printed
    assert Path("bayesieve-demo.html").read_text() == "earlier"
    assert "against exact" in Path("bayesieve-demo-2.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_demo_fails_when_the_engines_fit_different_data(capsys, monkeypatch):
    exact = bs.exact

    def of_another_model(model, **how):
        post = exact(model.replace(intercept_sd=1e-3, groups=None), **how)
        return replace(post, model=model)  # or else bs.compare would refuse it

    monkeypatch.setattr("bayesieve.exact", of_another_model)
    assert main(COMMAND) == 1
    assert "DISAGREES" in capsys.readouterr().out
