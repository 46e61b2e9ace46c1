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
    assert len(page.sources) == 5
    assert all(source.startswith("data:image/") for source in page.sources)


def test_the_page_has_the_selection_warnings_settings_and_versions(page):
    assert re.search(rf"false discovery rate of 10%:\s+{re.escape(NAME)}", page.text)
    for words in ("are constant", "Credible sets", "g77.0", f"numpy{np.__version__}", "(best)"):
        assert words in page.text


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize(
    ("family", "words"), [("cox", "selection for time, event"), ("ordinal", "low < mid < high")]
)
def test_the_page_says_what_the_response_is(family, words, tmp_path):
    post = bs.exact(every_family.model(family, n=60), progressbar=False, precision=0.05)
    bs.write_report(post, tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert words in text and "probability of the label" not in text
