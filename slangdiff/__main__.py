"""`python -m slangdiff` is the `slangdiff` command."""

import sys

from slangdiff.cli import main

if __name__ == "__main__":
    sys.exit(main())
