"""The steps from a kernel to its adjoint, in order."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from transpile.autodiff.activity import active_variables
from transpile.autodiff.bits import check_bit_casts
from transpile.autodiff.contests import check_contests
from transpile.autodiff.forwarding import STORED_THEN_LOADED, Unroller, forward_stores
from transpile.autodiff.inline import Inliner
from transpile.autodiff.jumps import without_jumps
from transpile.autodiff.parameters import signature
from transpile.autodiff.routines import adjoint_body, find_gradient, polished
from transpile.autodiff.scope import Scope
from transpile.autodiff.types import float_fields
from transpile.autodiff.usage import is_array, usage
from transpile.errors import CompileError
from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import accesses
from transpile.ir.types import leaves
from transpile.lower.aliases import merge_aliases
from transpile.lower.ownership import owned_arrays


def adjoint(
    kernel: n.Kernel,
    wrt: Collection[str] | None = None,
    aliases: Iterable[tuple[str, str]] = (),
    idle: Collection[str] = (),
) -> n.Kernel:
    """The kernel `NAME_grad`, which takes the forward parameters and then those of `signature`.

    Given each array as it was before the forward launch, it turns the adjoints of the arrays after that launch into
    those of the arrays before it. Raises `CompileError` if it cannot be sure to. The adjoints of the written
    arrays in `idle` must be zero on entry, and what only they depend on is not differentiated.
    """
    aliases = tuple(aliases)
    added = signature(kernel, wrt, aliases)
    extra = {name: n.Var(name, type) for declared in added.declared for name, type in leaves(*declared)}
    adjoints, results = (
        {param: extra[names[param.name]] for param in kernel.params if param.name in names}
        for names in (added.adjoints, added.results)
    )
    empty = replace(
        kernel,
        name=f"{kernel.name}_grad",
        signature=(*kernel.signature, *added.declared),
        params=(*kernel.params, *extra.values()),
        doc=f"The adjoint of {kernel.name}. Give it the arrays as they were before that launch.",
        derivation=n.Derivation(kernel.name, added.adjoints, added.results),
    )

    merged = merge_aliases(kernel, aliases)
    written, owned = accesses(merged).written.intersection(kernel.params), owned_arrays(merged)
    outputs = {array for array in written if array.name not in idle}
    check_bit_casts(merged, adjoints, outputs)
    changing = written & (usage(merged).read | usage(merged).contested)
    inliner = Inliner(changing, owned, kernel.span)
    body = inliner.block(without_jumps(merged.body, None, kernel.span))
    active = active_variables(body, adjoints, outputs)
    check_contests(body, active)

    def derive(body: n.Block) -> n.Kernel:
        arrays = {param: adjoint for param, adjoint in adjoints.items() if is_array(param)}
        scope = Scope(active, arrays, list(inliner.arrays), find_gradient, kernel.block_dim or (), results, owned)
        first = build.const(0)
        totals = [
            n.Atomic("add", total, (share,), None, kernel.span)
            for param, array in adjoints.items()
            if param in active and not is_array(param)
            for total, share in zip(*map(float_fields, (build.index(array, first), scope.adjoint(param))), strict=True)
        ]
        forwarded = forward_stores(body, changing, owned, kernel.span)
        sweeps = adjoint_body(scope, forwarded, totals, empty.params, kernel.span)
        return polished(scope, replace(empty, body=sweeps))

    try:
        return derive(body)
    except CompileError as error:
        unroller = Unroller(changing)
        unrolled = unroller.block(body)
        if error.diagnostic.reason != STORED_THEN_LOADED or not unroller.has_unrolled:
            raise
    return derive(unrolled)
