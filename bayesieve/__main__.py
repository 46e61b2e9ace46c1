"""`python -m bayesieve`."""

import sys

from bayesieve.cli import main

if __name__ == "__main__":
    sys.exit(main())
