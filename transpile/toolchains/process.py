"""Child processes that never outlive us, and whose own children never outlive them."""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_live: set["subprocess.Popen[bytes]"] = set()


def start(command: Sequence[str | Path], cwd: Path | None = None) -> "subprocess.Popen[bytes]":
    """A child with three pipes, in a process group of its own. Pass it to `stop` in the end."""
    pipe = subprocess.PIPE
    child = subprocess.Popen(command, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    _live.add(child)
    return child


def stop(child: "subprocess.Popen[bytes]") -> None:
    """Ends a child and all that it started, if it is still running."""
    if child.poll() is None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                child.kill()
            else:
                os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    _live.discard(child)


@atexit.register
def stop_all() -> None:
    for child in list(_live):
        stop(child)


def run(
    command: Sequence[str | Path], input: str = "", timeout: float | None = None, cwd: Path | None = None
) -> "subprocess.CompletedProcess[str]":
    """Runs a program and captures its output. Raises `TimeoutError`, or `OSError` if it cannot be started."""
    with start(command, cwd) as child:
        try:
            output, errors = child.communicate(input.encode(), timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{Path(command[0]).name} did not finish in {timeout:g} s") from None
        finally:
            stop(child)
    return subprocess.CompletedProcess(
        command, child.returncode, output.decode(errors="replace"), errors.decode(errors="replace")
    )


def describe_exit(status: int) -> str:
    """As in "the compiler " + "was killed (Segmentation fault)"."""
    return f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_live.clear)
