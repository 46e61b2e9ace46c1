"""The command line: its arguments, and how it reports a mistake."""

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path
from typing import Any, NoReturn

from bayesieve.models.checks import InputError

# Messages are written for Python. These make their remedies the command line's.
_AS_OPTIONS = {
    r"\b(positive|decimal|sheet|precision|draws|tune|chains|checkpoint)=": r"--\1 ",
    r"\btime_limit=": "--time-limit ",
    r"\bmax_size\b=?": "--max-size ",
    r"\bstandardize_within\b=?": "--standardize-within ",
    r"bs\.(sample|exact)\b(\(model\))?": r"--engine \1",
    r"or take it out of X\b": "or name it in --groups, --covariates or --exclude",
    r"\s+": " ",
    r" ([.,;)])(?=[ .,;]|$)": r"\1",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def _g(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _add_tables(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, help="CSV, TSV, xlsx, Parquet or a GEO series matrix")
    add = parser.add_argument_group("reading the tables").add_argument
    add("--samples", choices=("rows", "columns"), default="rows", help="where the table has them")
    add("--outcome", type=Path, metavar="TABLE", help="a second table, with one row per sample")
    add("--outcome-id", metavar="COLUMN", help="its column of sample ids; default: the first")
    add("--id", metavar="COLUMN", help="the column that labels the table's rows, if not found")
    add("--no-id", dest="id", action="store_false", default=None, help="the table has no ids")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', if the file is unclear")
    add("--sheet", help="the table's sheet, in a workbook with several")


def _add_output(parser: argparse.ArgumentParser, what: str, default: str) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, default=default, metavar=what, help=f"default: {default}")
    add("--overwrite", action="store_true", help="replace earlier output")


def _add_run(parser: argparse.ArgumentParser, seed: int | None) -> Any:
    add = parser.add_argument_group("the run").add_argument
    add("--seed", type=int, default=seed, help="makes the draws repeatable")
    add("--cores", type=int, help="processes to run at once")
    add("--quiet", action="store_true", help="show no progress bar")
    return add


def _add_fit(parser: argparse.ArgumentParser) -> None:
    _add_tables(parser)
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add = parser.add_argument_group("columns (all others are candidates)").add_argument
    add("--response", required=True, metavar="COLUMN", help="what is to be explained")
    add("--positive", metavar="LABEL", help="the response's label that counts as 1")
    add("--groups", **names, help="a random intercept for each, such as the study")
    add("--covariates", **names, help="always in the model")
    add("--exclude", **names, help="left out")
    add("--drop-incomplete", choices=("rows", "columns"), help="leave out those with empty cells")
    add("--standardize-within", metavar="COLUMN", help="scale the candidates within each level")

    add = parser.add_argument_group("the model").add_argument
    add("--model", choices=("linear", "probit"), help="default: probit for two classes")
    add(
        "--prior",
        help="fixed:SIZE, expected:SIZE, uniform, bernoulli:PI or beta-binomial:A,B; "
        "default: expected:5",
    )
    add("--max-size", type=int, metavar="N", help="the most columns in a model")
    add("--g", type=_g, help="a number (default: the samples), hyper-g or zellner-siow")
    add("--interactions", action="store_true", help="all products of the selected columns")
    add("--pathways", type=Path, metavar="GMT", help="gene sets that tilt the prior")
    add("--network", type=Path, metavar="FILE", help="a SIF file or edge list that tilts the prior")
    add("--strength", type=float, nargs="+", metavar="X", help="their strength, or its range")
    add("--fdr", type=float, default=0.1, help="the selection's false discovery rate; default: 0.1")

    add = _add_run(parser, None)
    add("--engine", choices=("sample", "exact"), help="default: exact for a small linear model")
    add("--precision", type=float, help="sample until the probabilities have this standard error")
    add("--time-limit", type=float, metavar="SECONDS", help="stop sampling after this long")
    add("--draws", type=int, help="sample exactly this many per chain")
    add("--tune", type=int, help="tuning draws per chain")
    add("--chains", type=int, help="default: 4")
    add("--checkpoint", type=Path, metavar="FILE", help="keep the state here, and resume from it")
    _add_output(parser, "FOLDER", "bayesieve-fit")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayesieve", description="Bayesian variable selection.")
    parser.add_argument("--version", action="version", version=version("bayesieve"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    _add_fit(command("fit", "select columns; write summary.csv, result.nc and report.html"))
    predict = command("predict", "score new samples from a saved result")
    predict.add_argument("result", type=Path, help="the result.nc of a fit")
    _add_tables(predict)
    _add_output(predict, "CSV", "bayesieve-predictions.csv")
    demo = command("demo", "select genes for estrogen-receptor status, and check the sampler")
    demo.add_argument("--genes", type=int, metavar="N", help="use only N genes, for a quick look")
    _add_run(demo, 1)
    _add_output(demo, "HTML", "bayesieve-demo.html")
    return parser


def _say(kind: str, message: object) -> None:
    text = str(message)
    for python, option in _AS_OPTIONS.items():
        text = re.sub(python, option, text)
    print(f"bayesieve: {kind}: {text}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, TextIOWrapper):  # a name that the console lacks must not end a fit
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            options = _parser().parse_args(words, argparse.Namespace(words=words))
            module = "demo" if options.command == "demo" else "commands"
            return int(getattr(import_module(f"bayesieve.{module}"), options.command)(options))
        except (InputError, OSError) as error:
            _say("error", error)
            return 2
        except MemoryError:
            _say("error", "The machine ran out of memory. Use fewer columns, or fewer --cores.")
            return 2
        except KeyboardInterrupt:
            _say("error", "Interrupted.")
            return 130
