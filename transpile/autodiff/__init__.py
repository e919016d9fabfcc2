"""Reverse-mode differentiation, from IR to IR. `kernels` lists the steps."""

from transpile.autodiff.kernels import adjoint
from transpile.autodiff.parameters import Signature, signature
from transpile.autodiff.types import adjoint_type, is_differentiable

__all__ = ["Signature", "adjoint", "adjoint_type", "is_differentiable", "signature"]
