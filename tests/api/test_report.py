import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import every_family
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

NAME = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 3)), columns=[NAME, "{{ 6 * 7 }}", "基因"])
    y = (2 * X[NAME] + rng.normal(size=60)).rename("<script>")
    knowledge = bs.MRF(nx.path_graph(X.columns), name="<script>")
    with pytest.warns(bs.BayesieveWarning):
        model = bs.Linear(X.assign(**{"<script>": 1.0}), y, knowledge=knowledge, g=77)
    path = tmp_path_factory.mktemp("report") / "report.html"
    bs.write_report(bs.exact(model, progressbar=False), path)
    return Page(path)


def test_names_stay_text(page):
    assert "script" not in page.tags and NAME in page.text and "{{ 6 * 7 }}" in page.text
    first = ElementTree.fromstring(base64.b64decode(page.sources[0].partition(",")[2]))
    assert {NAME, "基因"} <= set(first.itertext())


def test_the_page_needs_no_other_file(page):
    assert len(page.sources) == 9
    assert all(source.startswith("data:image/") for source in page.sources)


def test_the_page_has_the_selection_warnings_settings_and_versions(page):
    assert re.search(rf"false discovery rate of 10%:\s+{re.escape(NAME)}", page.text)
    for words in ("are constant", "Credible sets", "g77.0", f"numpy{np.__version__}", "(best)"):
        assert words in page.text


WORDS = {
    "cox": ["selection for time, event", "hazard ratio", "not proportional"],
    "ordinal": ["low < mid < high", "odds ratio", "cutpoints[1]"],
    "gaussian": ["sigma", "histogram"],
    "student": ["sigma", "nu"],
    "probit": ["probability of the label 1"],
    "logit": ["probability of the label 1", "odds ratio"],
    "poisson": ["rate ratio"],
    "negative-binomial": ["rate ratio", "dispersion"],
}


def written(post, folder, **how):
    bs.write_report(post, folder / "report.html", **how)
    return " ".join(Page(folder / "report.html").text.split())


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize("family", every_family.cases("cox"))
def test_the_page_speaks_each_familys_language(family, tmp_path):
    dose = pd.Series(np.arange(60) % 7, name="dose")
    model = every_family.model(family, 60, extras=True, groups=np.arange(60) % 4, covariates=dose)
    post = every_family.fit(model)
    text = written(post, tmp_path, pathways={"<b>set</b>": ["a", "b"], "other": ["b"]})
    for words in (*WORDS[family], "variance of group", "dosealways in", "<b>set</b>"):
        assert words in text
    assert ("probability of the label" in text) == (family in ("probit", "logit"))
    effect = post.effects(ratios=model.family.ratio is not None).loc["a"]
    assert f"{effect['lower']:#.3g} to {effect['upper']:#.3g}" in text


def test_the_page_says_when_the_signal_is_shared_and_what_the_prior_decides(tmp_path):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=50)
    X = pd.DataFrame(cause[:, None] + 0.01 * rng.normal(size=(50, 8)))
    post = bs.exact(bs.Linear(X, cause + rng.normal(size=50), prior=bs.Bernoulli(0.05)))
    text = written(post, tmp_path, sensitivity=bs.sensitivity(post, [7], [], progressbar=False))
    assert "certainly matter" in text and "8 of them have strong evidence" in text
    assert "The prior decides" in text


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_term_of_the_users_own_model_has_a_page_too(tmp_path):
    import pymc as pm

    known = every_family.model("logit")
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a") + bs.selection("x", known.X), observed=known.y)
        idata = pm.sample(200, tune=100, chains=2, cores=1, random_seed=1, progressbar=False)
    post = bs.from_pymc(idata, model)
    text = written(post, tmp_path, pathways={"set": ["a"]})
    assert "Effects" in text and "Which pathways matter" in text and "Shared signal" not in text
    with pytest.raises(bs.InputError, match="needs the likelihood"):
        post.explain()
