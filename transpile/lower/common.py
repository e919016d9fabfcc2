"""The passes that every target starts with, in order."""

from transpile.ir import nodes as n
from transpile.lower.atomics import relax_atomics
from transpile.lower.indices import wrap_indices
from transpile.lower.loops import simplify_loops
from transpile.lower.prune import prune


def simplify(kernel: n.Kernel) -> n.Kernel:
    """Aliases must have been merged."""
    # A dead load would count as an access, and could keep an atomic.
    kernel = prune(kernel)
    # Ownership goes by the indices as the user wrote them.
    kernel = relax_atomics(kernel)
    # A loop's range says more about its variable than the count of trips that it may become.
    return simplify_loops(wrap_indices(kernel))
