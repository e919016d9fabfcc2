"""Verifies every sample on the inputs of many seeds, with one build for them all. Any problem is a false alarm.

python tests/verify/seeds.py [COUNT] [FIRST]
"""

import sys
from collections import Counter
from dataclasses import replace

from mutants import BACKENDS, sample_kernels

from transpile.targets import Options
from transpile.verify import Request, Task
from transpile.verify.execute import Executor
from transpile.verify.pipeline import prepare
from transpile.verify.runner import runner_for

SEEDS_AT_ONCE = 25


def rows(kernel, seeds):
    """Yields each seed with its row on the interpreter, and with its row on each backend."""
    subjects = {seed: prepare(Task(kernel, ()), Request((), seed=seed))[0] for seed in seeds}
    yield from ((seed, subject.reference) for seed, subject in subjects.items())
    cases = [case for subject in subjects.values() for case in subject.evidence.cases]
    for backend in BACKENDS:
        runner, start = runner_for(backend), 0
        executions = Executor(runner, {kernel: cases}, seconds=600).run(Options())[kernel]
        for seed, subject in subjects.items():
            stop = start + len(subject.evidence.cases)
            own = [replace(each, outputs=each.outputs[start:stop]) for each in executions]
            yield seed, subject.judge(backend, runner.status, runner.target, own)
            start = stop


def main(count=100, first=0):
    tally = Counter()
    for start in range(first, first + count, SEEDS_AT_ONCE):
        seeds = range(start, min(start + SEEDS_AT_ONCE, first + count))
        for kernel in sample_kernels():
            for seed, row in rows(kernel, seeds):
                tally.update({row.status.value: 1, "launches": len(row.cases)})
                if row.is_problem:
                    print(f"seed {seed}: {row.explanation()}", flush=True)
        print(f"up to seed {seeds[-1]}: {dict(tally)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
