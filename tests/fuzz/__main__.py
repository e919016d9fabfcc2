"""The sweep."""

import sys
from collections import Counter

import click
import tint

from fuzz.compare import compare
from fuzz.programs import HEADER, generate
from fuzz.shrink import shrink
from transpile.backends import get_backend
from transpile.backends.cpu.backend import CpuBackend

BATCH = 50


@click.command()
@click.option("--first", default=0, help="The first seed.")
@click.option("--count", default=1000, help="How many programs.")
@click.option("-b", "names", multiple=True, default=["cuda-cpu", "hip-cpu", "wgsl"], help="A backend to compare.")
@click.option("--shrink", "shrinks", is_flag=True, help="Print each failing program, made as small as it can be.")
@click.option(
    "--cxx-flag", "flags", multiple=True, help="For the CPU backends: -O0 for speed, or -fsanitize=undefined."
)
def main(first, count, names, shrinks, flags):
    """Compares backends with the interpreter on random programs. Every shader also goes through Tint."""
    if reason := tint.missing():
        print(f"Shaders will not go through Tint: {reason}", file=sys.stderr)
    backends = [type(each)(flags=flags) if isinstance(each, CpuBackend) else each for each in map(get_backend, names)]
    ran, failed = Counter(), 0
    for start in range(first, first + count, BATCH):
        programs = {seed: generate(seed) for seed in range(start, min(start + BATCH, first + count))}
        failures, counts = compare(list(programs.values()), backends)
        ran.update(counts)
        failed += len(failures)
        for failure in failures:
            print(f"seed {failure.seed} on {failure.stage}: {failure.message[:1000]}")
            if shrinks:
                print(HEADER + shrink(programs[failure.seed], failure, backends).source)
        print(f"seeds {first} to {max(programs)}: ran {dict(ran)}, {failed} failures", flush=True)
    sys.exit(bool(failed))


main()
