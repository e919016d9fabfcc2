"""`python -m transpile` is the `transpile` command."""

import sys
from pathlib import Path

# `-m` searches the current folder first, where a kernel file named random.py would be imported in place of Python's.
if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parents[1]:
    del sys.path[0]

from transpile.cli import main

main(prog_name="transpile")
