"""The typed IR, which every later stage reads. `nodes` states what each construct means."""

import sys

from transpile.limits import STACK_FRAMES

# Whatever reads the IR recurses through calls, blocks and expressions, to a depth that the checker's limits bound.
sys.setrecursionlimit(max(sys.getrecursionlimit(), STACK_FRAMES))
