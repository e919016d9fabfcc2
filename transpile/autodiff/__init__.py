"""Reverse-mode differentiation, from IR to IR.

`kernels` runs the steps. `jumps`, `inline` and `forwarding` bring a body into a form that can be run backwards, and
`activity` finds what to differentiate. `sweeps`, with `chain` for expressions and `loops` for loops, writes out an
adjoint that saves and recomputes everything. `liveness` cuts it down to what is needed, `folding` and `guards`
make it lean, and `polish` makes it read well. `routines` does the same for each helper.
"""

from transpile.autodiff.kernels import adjoint
from transpile.autodiff.parameters import Signature, signature
from transpile.autodiff.types import adjoint_type, is_differentiable

__all__ = ["Signature", "adjoint", "adjoint_type", "is_differentiable", "signature"]
