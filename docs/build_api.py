"""Write docs/api.md from the docstrings: `./run api`."""

import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import bayesieve as bs
from bayesieve.inference.enumeration.result import ExactPosterior
from bayesieve.inference.results.prediction import Predictor


def signature(function):
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(plain))


def markdown(docstring):
    """NumPy-style sections as bold titles, with lists of parameters and fenced examples."""
    head, *sections = re.split(r"^(\w+)\n-{3,}\n", docstring, flags=re.M)
    parts = [head.replace("::\n\n", "").strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        else:
            items = re.sub(r"^(\S.*)$", r"- `\1`", body.strip(), flags=re.M)
            parts.append(f"**{title}**\n\n" + re.sub(r"`\n {4}", "`: ", items))
    return "\n\n".join(parts)


def entries(name, item, level="##"):
    if inspect.ismodule(item):
        for key, member in vars(item).items():
            if getattr(member, "__module__", "") == item.__name__ and not key.startswith("_"):
                yield from entries(f"{name}.{key}", member)
        return
    yield f"{level} {name}"
    is_class = inspect.isclass(item)
    if callable(item) and not (is_class and issubclass(item, Exception | bs.Posterior)):
        yield f"`{name.rpartition('.')[2]}{signature(item.__init__ if is_class else item)}`"
    yield markdown(inspect.getdoc(item) or "")
    if is_class and issubclass(item, bs.Posterior):
        members = vars(item) | (vars(Predictor) if item is bs.Posterior else {})
        for key, member in members.items():
            documented = inspect.isfunction(member) or isinstance(
                member, property | cached_property
            )
            if (
                documented
                and key[0] != "_"
                and (item is bs.Posterior or key not in dir(bs.Posterior))
            ):
                yield from entries(f"post.{key}", member, "###")
    elif item is bs.Model:
        for key in ("replace", "without_knowledge", "to_pymc"):
            yield from entries(f"model.{key}", getattr(item, key), "###")


def page():
    named = [(f"bs.{name}", getattr(bs, name)) for name in sorted(bs.__all__, key=str.lower)]
    named.append(("The result of bs.exact", ExactPosterior))
    parts = [part for name, item in named for part in entries(name, item)]
    return (
        "\n\n".join(["# API reference", "Built from the docstrings by `./run api`.", *parts]) + "\n"
    )


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
