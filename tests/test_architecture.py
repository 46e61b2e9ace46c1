"""The layout is as docs/architecture.md says."""

import ast
import re
from pathlib import Path

import networkx as nx
import pytest

from bayesieve.models.families import FAMILIES

ROOT = Path(__file__).parents[1]


def modules():
    """Each module's syntax tree, by its full name. The package's stub holds its lazy imports."""
    found = {"bayesieve": ast.parse((ROOT / "bayesieve/__init__.pyi").read_text())}
    for folder in ("bayesieve", "models", "inference"):
        for path in (ROOT / folder).rglob("*.py"):
            parts = [p for p in path.relative_to(ROOT).with_suffix("").parts if p != "__init__"]
            name = ".".join(parts if folder == "bayesieve" else ["bayesieve", *parts])
            found.setdefault(name, ast.parse(path.read_text()))
    return found


MODULES = modules()


def imports(node):
    """The dotted names that are imported at run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        source = ".".join(filter(None, ["bayesieve" if node.level else "", node.module]))
        yield from (f"{source}.{alias.name}" for alias in node.names)
    only_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if only_for_types else ast.iter_child_nodes(node):
        yield from imports(child)


def circles(trees):
    graph = nx.DiGraph()
    for name, tree in trees.items():
        for imported in imports(tree):
            graph.add_edge(name, imported if imported in trees else imported.rpartition(".")[0])
    return [sorted(part) for part in nx.strongly_connected_components(graph) if len(part) > 1]


def test_there_are_no_import_circles():
    assert len(MODULES) > 100 and circles(MODULES) == []


@pytest.mark.parametrize(("opening", "count"), [("def f():", 1), ("if TYPE_CHECKING:", 0)])
def test_a_planted_circle_is_found(opening, count):
    planted = ast.parse(f"{opening}\n    from bayesieve.models.model import Regression")
    assert len(circles(MODULES | {"bayesieve.models.checks": planted})) == count


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("models", r"bayesieve(?!\.models)"),
        ("inference", r"bayesieve(?!\.models|\.inference)"),
        ("inference/enumeration", r"numba|pymc|bayesieve\.inference\.(kernels|sampling)"),
        ("inference/kernels", r"bayesieve\.inference\.(enumeration|sampling)"),
        ("inference/sampling", r"bayesieve\.inference\.enumeration"),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    pattern = re.compile(rf"^\s*(from|import) ({forbidden})", re.M)
    files = list((ROOT / folder).rglob("*.py"))
    assert files and [file.name for file in files if pattern.search(file.read_text())] == []


CLASSES = ["Linear", "ProbitMixed", "Binary", *(type(one).__name__ for one in FAMILIES.values())]
NAMES = "|".join(FAMILIES)
BY_CLASS = re.compile(rf"(?<!')\b({'|'.join(CLASSES)})\b")
BY_NAME = re.compile(rf"'({NAMES})'|family\.name|type\([\w.]*family\)|FAMILIES\[")
OWN_FILE = re.compile(rf"\.families\.({NAMES}|binary)\b")


def questions(tree):
    """The places that test for a family, or that reach into one's own files."""
    found = [name for name in imports(tree) if OWN_FILE.search(name)]
    for node in ast.walk(tree):
        is_call = isinstance(node, ast.Call)
        type_test = is_call and ast.unparse(node.func) in ("isinstance", "issubclass")
        if type_test or isinstance(node, ast.Compare | ast.pattern):
            text = ast.unparse(node)
            if BY_CLASS.search(text) or BY_NAME.search(text):
                found.append(text)
    return found


def test_only_a_familys_own_files_know_which_it_is():
    own = re.compile(rf"\.families\b|\.pymc\.({NAMES})$")
    asked = {name: questions(tree) for name, tree in MODULES.items() if not own.search(name)}
    assert {name: found for name, found in asked.items() if found} == {}


@pytest.mark.parametrize(
    "planted",
    [
        "isinstance(model, bs.Linear)",
        "type(model.family) is Logit",
        "model.family.name in BINARY",
        "kind != 'probit'",
        "match model:\n case ProbitMixed(): pass",
        "from bayesieve.models.families import gaussian",
    ],
)
def test_a_planted_question_is_found(planted):
    assert questions(ast.parse(planted))
