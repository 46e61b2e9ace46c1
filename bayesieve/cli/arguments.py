"""The commands and their options."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from bayesieve.models.checks import InputError
from bayesieve.models.families import FAMILIES
from bayesieve.models.inputs.imputation import RULES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def _g(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _add_tables(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table", type=Path, help="CSV, TSV, GCT, xlsx, Parquet, h5ad or a GEO series"
    )
    add = parser.add_argument_group("reading the tables").add_argument
    add("--samples", choices=("rows", "columns"), default="rows", help="where the table has them")
    add("--outcome", type=Path, metavar="TABLE", help="a second table, with one row per sample")
    add("--outcome-id", metavar="COLUMN", help="its column of sample ids; default: the first")
    add("--id", metavar="COLUMN", help="the column that labels the table's rows, if not found")
    add("--no-id", dest="id", action="store_false", default=None, help="the table has no ids")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', if the file is unclear")
    add("--sheet", help="the table's sheet, in a workbook with several")
    add("--layer", help="the matrix of an h5ad file: a layer, or raw; default: X")
    add(
        "--encoding",
        action="append",
        default=[],
        metavar="[FILE=]NAME",
        help="such as cp1252 or utf-16, for every text file or for one; default: utf-8",
    )
    add(
        "--repeated",
        choices=("highest", "sum", "mean", "first"),
        help="make one of genes that share a name, and leave out those without a name",
    )
    add("--missing", nargs="*", metavar="CODE", help="codes for a missing value, such as -9")
    add("--match-case", action="store_true", help="keep apart levels such as pos and Pos")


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


def _add_offset(add: Any) -> None:
    add("--offset", metavar="COLUMN", help="a known part of the linear predictor")
    add("--exposure", metavar="COLUMN", help="such as a library size: its log is the offset")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    _add_tables(parser)
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add = parser.add_argument_group("columns (all others are candidates)").add_argument
    add("--response", required=True, metavar="COLUMN", help="what is to be explained")
    add("--event", metavar="COLUMN", help="for survival times: whether each ended in an event")
    add("--positive", metavar="LABEL", help="the label that counts as 1, or as an event")
    add("--order", nargs="+", metavar="LABEL", help="ordered classes, from the lowest on")
    add("--weights", metavar="COLUMN", help="how many times each sample counts")
    _add_offset(add)
    add("--groups", **names, help="a random intercept for each, such as the study")
    add("--covariates", **names, help="always in the model")
    add("--factors", **names, help="candidates whose numbers are labels, as text always is")
    add("--exclude", **names, help="left out")
    add("--drop-incomplete", choices=("rows", "columns"), help="leave out those with gaps")
    add("--impute", choices=RULES, help="fill a few empty cells of the candidates, in predict too")
    add("--standardize-within", metavar="COLUMN", help="scale the candidates within each level")

    add = parser.add_argument_group("the model").add_argument
    add(
        "--family",
        "--model",
        choices=(*FAMILIES, "linear"),
        help="linear is gaussian; default: cox with --event, ordinal with --order, "
        "negative-binomial with --exposure, probit for two classes, else gaussian",
    )
    add(
        "--prior",
        help="fixed:SIZE, expected:SIZE, uniform, bernoulli:PI or beta-binomial:A,B; "
        "default: expected:5",
    )
    add("--max-size", type=int, metavar="N", help="the most columns in a model")
    add("--g", type=_g, help="learned (the default), a number, n, hyper-g or zellner-siow")
    add(
        "--variance-prior",
        type=float,
        nargs=2,
        metavar=("SHAPE", "SCALE"),
        help="the inverse-gamma prior of each group's variance",
    )
    add("--interactions", action="store_true", help="all products of the selected columns")
    add("--pathways", type=Path, metavar="GMT", help="gene sets (GMT or GMX) that tilt the prior")
    add("--network", type=Path, metavar="FILE", help="a SIF file or edge list that tilts the prior")
    add(
        "--network-columns",
        nargs=2,
        metavar="COLUMN",
        help="the two ends in an edge list, by name or by position from 1",
    )
    add("--strength", type=float, nargs="+", metavar="X", help="their strength, or its range")
    add(
        "--knowledge-rule",
        choices=("average", "best"),
        default="average",
        help="average over the sources, their strengths and none (the default), or take the best",
    )

    add = parser.add_argument_group("the tables and the report").add_argument
    add("--sets", type=Path, metavar="GMT", help="gene sets to rank; default: those of --pathways")
    add("--sensitivity", action="store_true", help="try other priors too, which may take refits")
    add("--fdr", type=float, default=0.1, help="the selection's false discovery rate; default: 0.1")

    add = _add_run(parser, None)
    add("--engine", choices=("sample", "exact"), help="default: exact for a small linear model")
    add("--precision", type=float, help="sample until the probabilities have this standard error")
    add("--time-limit", type=float, metavar="SECONDS", help="the most that the sampler may take")
    add("--draws", type=int, help="sample exactly this many per chain")
    add("--tune", type=int, help="tuning draws per chain")
    add("--chains", type=int, help="default: 4")
    add("--checkpoint", type=Path, metavar="FILE", help="keep the state here, and resume from it")
    _add_output(parser, "FOLDER", "bayesieve-fit")


def command_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = _Parser(prog="bayesieve", description="Bayesian variable selection.")
    parser.add_argument("--version", action="version", version=version("bayesieve"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    _add_fit(command("fit", "select columns; write tables, result.nc and report.html"))
    predict = command("predict", "score new samples from a saved result")
    predict.add_argument("result", type=Path, help="the result.nc of a fit")
    _add_tables(predict)
    add = predict.add_argument_group("the prediction").add_argument
    _add_offset(add)
    add(
        "--absent",
        choices=("refuse", "estimate"),
        default="refuse",
        help="if the table lacks columns that the result uses; default: refuse",
    )
    add("--times", type=float, nargs="+", metavar="T", help="adds the survival to these times")
    _add_output(predict, "CSV", "bayesieve-predictions.csv")
    demo = command("demo", "select genes for estrogen-receptor status, and check the sampler")
    demo.add_argument("--genes", type=int, metavar="N", help="use only N genes, for a quick look")
    _add_run(demo, 1)
    _add_output(demo, "HTML", "bayesieve-demo.html")
    return parser
