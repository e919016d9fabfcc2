"""Plants faults in the emitted code of the samples, one at a time, and counts how many `verify` catches.

python tests/verify/mutants.py [COUNT] [SEED]
"""

import random
import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import transpile
from transpile.targets import Options
from transpile.verify import Request, Task, Verdict
from transpile.verify.execute import Executor
from transpile.verify.pipeline import prepare
from transpile.verify.runner import runner_for

SAMPLES = Path(__file__).parents[2] / "samples"
BACKENDS = ("cuda-cpu", "hip-cpu", "wgsl")
SWAPS = {"+": "-", "-": "+", "*": "+", "/": "*", "<": ">", ">": "<", ">=": "<", "==": "!=", "&&": "||", "||": "&&"}
SWAPS |= {"+=": "-=", "*=": "+=", "&": "|", ">>": "<<", "%": "/"}
INDEX = r"\[(?:[^\[\]]|\[[^\[\]]*\])+\]"

# For each kind of fault: what to look for in a line, and what to put in its place.
FAULTS = {
    "swapped operator": [
        (rf"(?<= )({'|'.join(map(re.escape, SWAPS))})(?= )", lambda m: SWAPS[m[0]]),
        (
            r"(?<![a-zA-Z0-9])f?(min|max)(?=(f|_\w+)?\()",
            lambda m: m[0].replace(m[1], {"min": "max", "max": "min"}[m[1]]),
        ),
    ],
    "off by one": [
        (r"(?<=\w)\[([^\[\]]*[a-z][^\[\]]*)\]", r"[\1 + 1]"),
        (r"(?<=[-+] )1(?=[iu]?\b(?!\.))", "2"),
        (r"(?<=; )(\w+) < ", r"\1 <= "),
        (r" >= (?=\S*dim)", " > "),
    ],
    "dropped store": [(rf"^\s*[\w.]+{INDEX}[\w.]* [-+]?= .*;$", ""), (r"^\s*(atomic[A-Z]\w+|\w*store\w*)\(.*;$", "")],
    "lost atomic": [
        (rf"^(\s*)atomicAdd\(&(\w+{INDEX}), (.*)\);$", r"\1\2 += \3;"),
    ],
    "constant off by 1e-4": [
        (r"(?<![\w.])(\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+)", lambda m: repr(float(m[0]) * 1.0001 or 1e-4)),
    ],
    "truncation for rounding": [(r"\bfloor(?=f?\()", "trunc")],
}


class Mutant(NamedTuple):
    kind: str
    kernel: object
    backend: str
    # The file that it changes, and its line before and after.
    text: str
    number: int
    line: str

    def plant(self, source):
        lines = source.text.split("\n")
        if source.text == self.text:
            lines[self.number - 1] = self.line
        return source._replace(text="\n".join(lines))

    def __str__(self):
        before = self.text.split("\n")[self.number - 1]
        return f"{self.kernel.name} on {self.backend}, {self.kind}:\n  - {before.strip()}\n  + {self.line.strip()}"


def sample_kernels():
    modules = [transpile.load(path) for path in sorted(SAMPLES.glob("*.py"))]
    return [module[name].ir for module in modules for name in module]


def mutants(kernel, backend):
    """In each line that came from Python: of the plain entry point, and of the wide one if there is one."""
    seen = set()
    for options in (Options(wide=False), Options()):
        for source in runner_for(backend).emit([kernel], options)[0].sources:
            lines = source.text.split("\n")
            fresh = [(number, lines[number - 1]) for number in sorted(source.origins) if lines[number - 1] not in seen]
            seen.update(lines)
            for number, line in fresh:
                code = line.partition("//")[0].rstrip()
                for kind, rules in FAULTS.items():
                    for pattern, new in rules:
                        for found in re.finditer(pattern, code):
                            changed = code[: found.start()] + (new(found) if callable(new) else found.expand(new))
                            yield Mutant(kind, kernel, backend, source.text, number, changed + code[found.end() :])


def draw(count, seed=0, kernels=None, backends=BACKENDS):
    """Takes the kinds of fault in turn, so that the rare ones are all there."""
    by_kind = {kind: [] for kind in FAULTS}
    for kernel in kernels or sample_kernels():
        for backend in backends:
            for mutant in mutants(kernel, backend):
                by_kind[mutant.kind].append(mutant)
    rng = random.Random(seed)
    for group in by_kind.values():
        rng.shuffle(group)
    turns = sorted(
        ((turn, mutant) for group in by_kind.values() for turn, mutant in enumerate(group)), key=lambda t: t[0]
    )
    return [mutant for _, mutant in turns[:count]]


def hunt(planted):
    """Yields each mutant with "caught", "survived", or "invalid" if its compiler rejects it."""
    subjects = {}
    for mutant in planted:
        kernel, runner = mutant.kernel, runner_for(mutant.backend)
        if kernel not in subjects:
            (subjects[kernel],) = prepare(Task(kernel, ()), Request(()))
        subject = subjects[kernel]
        executor = Executor(runner, {kernel: subject.evidence.cases}, seconds=5, edit=mutant.plant)
        executions = executor.run(Options())[kernel]
        row = subject.judge(mutant.backend, runner.status, runner.target, executions)
        if any(execution.rejection for execution in executions):
            yield mutant, "invalid"
        else:
            yield mutant, "caught" if row.status == Verdict.FAIL else "survived"


def main(count=300, seed=0):
    tally = Counter()
    for mutant, fate in hunt(draw(count, seed)):
        tally.update([(mutant.kind, fate), ("all", fate)])
        if fate != "caught":
            print(f"{fate}: {mutant}", flush=True)
    for kind in (*FAULTS, "all"):
        caught, survived, invalid = (tally[kind, fate] for fate in ("caught", "survived", "invalid"))
        print(f"{kind}: {caught} of {caught + survived} caught; {invalid} more did not compile")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
