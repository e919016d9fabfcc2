"""`python -m transpile` is the `transpile` command."""

from transpile.cli import main

main(prog_name="transpile")
