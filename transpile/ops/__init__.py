"""The scalar primitives. Only `numeric` needs NumPy."""

from transpile.ops.primitive import Accuracy, Primitive
from transpile.ops.table import PRIMITIVES

__all__ = ["PRIMITIVES", "Accuracy", "Primitive"]
