"""Errors and warnings as one line, in the command line's terms."""

import re
import sys

REFUSED, INTERRUPTED = 2, 130
"""Exit statuses: argparse's for bad input, and the shell's for Ctrl-C."""

# Messages are written for Python. These make their remedies the command line's.
_AS_OPTIONS = {
    r"\binteractions=True": "--interactions",
    r"\b(positive|decimal|sheet|precision|draws|tune|chains|checkpoint)=": r"--\1 ",
    r"\b(encoding|repeated|samples|layer)=": r"--\1 ",
    r"\bmissing=\[\]": "--missing with no code",
    r"\bmissing=\[(.*)\];": r"--missing \1;",
    r"(?<='), (?='[^;]*'; to confirm)": " ",
    r'\(a bs.Model does, with impute="(\w+)"\)': r"(bayesieve fit does, with --impute \1)",
    r'\b(impute|absent)=(?:"(\w+)")?': r"--\1 \2",
    r'\bfamily="([\w-]+)"': r"--family \1",
    r"Drop those rows, from X and the other inputs too": "Drop them with --drop-incomplete rows",
    r"^(X has missing .*) drop those rows or columns": r"\1 pass --drop-incomplete rows or columns",
    r"\bmatch_case=True": "--match-case",
    r"with columns=": "with --network-columns ",
    r"with index=": "with --id ",
    r"\btime_limit=": "--time-limit ",
    r"\bmax_size\b=?": "--max-size ",
    r"\bstandardize_within\b=?": "--standardize-within ",
    r"bs\.(sample|exact)\b(\(model\))?": r"--engine \1",
    r"or take it out of X\b": "or name it in --groups, --covariates or --exclude",
    r"\s+": " ",
    r" ([.,;)])(?=[ .,;]|$)": r"\1",
}


def say(kind: str, message: object) -> None:
    """Write a message to standard error."""
    text = str(message)
    for python, option in _AS_OPTIONS.items():
        text = re.sub(python, option, text)
    print(f"bayesieve: {kind}: {text}", file=sys.stderr)
