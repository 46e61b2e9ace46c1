"""The command line."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from bayesieve.cli.arguments import command_parser
from bayesieve.cli.messages import INTERRUPTED, REFUSED, say
from bayesieve.models.checks import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, TextIOWrapper):  # a name that the console lacks must not end a fit
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            options = command_parser().parse_args(words, argparse.Namespace(words=words))
            # Imported only now, so that --help is quick.
            module = import_module(f"bayesieve.cli.{options.command}")
            return int(getattr(module, options.command)(options))
        except (InputError, OSError) as error:
            say("error", error)
            return REFUSED
        except MemoryError:
            say("error", "The machine ran out of memory. Use fewer columns, or fewer --cores.")
            return REFUSED
        except KeyboardInterrupt:
            say("error", "Interrupted.")
            return INTERRUPTED
