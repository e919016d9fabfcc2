"""Constructors for the few things that the passes spell in WGSL themselves."""

from transpile.ir import nodes as n
from transpile.ir.types import Type


def name(text: str, type: Type) -> n.Native:
    return n.Native("name", text, (), type)


def call(text: str, type: Type, *args: n.Expr) -> n.Native:
    return n.Native("call", text, args, type)


def pointer(place: n.Expr) -> n.Native:
    return n.Native("prefix", "&", (place,), place.type)


def atomic_function(op: n.AtomicOp) -> str:
    return "atomicExchange" if op == "exch" else f"atomic{op.capitalize()}"
