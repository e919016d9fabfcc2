"""The reference machine: runs checked IR with many threads in lockstep, and reports what is wrong with a launch."""

from transpile.interp.findings import Fault, Finding, OutOfBounds
from transpile.interp.launcher import Outcome, run
from transpile.interp.machine import Settings

__all__ = ["Fault", "Finding", "OutOfBounds", "Outcome", "Settings", "run"]
