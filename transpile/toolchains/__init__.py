"""Other people's compilers and drivers: fetching them, finding them, and running them safely."""

from transpile.errors import BackendUnavailable


class Missing(BackendUnavailable):
    """Something that this machine lacks, and the command that gets it, if there is one."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\nhelp: {self.fix}" if self.fix else self.problem


def install_extra(extra: str) -> str:
    """The command that adds optional packages. It names a folder, since transpile is not on PyPI."""
    return f'pip install ".[{extra}]"  (in a clone of transpile)'
