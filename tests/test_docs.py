"""The examples in the docs and docstrings run."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [m.name for m in pkgutil.walk_packages(bs.__path__, "bayesieve.") if "__" not in m.name]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.M | re.S)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.examples
def test_a_pages_examples_run(page):
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.examples
def test_docstring_examples_hold(name):
    names = {"bs": bs, "np": np, "pd": pd}
    assert not doctest.testmod(importlib.import_module(name), extraglobs=names).failed


def test_the_api_reference_is_up_to_date():
    built = runpy.run_path(str(ROOT / "docs/build_api.py"))["page"]()
    assert built == (ROOT / "docs/api.md").read_text(), "run ./run api"
