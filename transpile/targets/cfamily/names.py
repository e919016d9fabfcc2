"""The names that C++, the vendors' headers and the C library have taken. The lists are in `reserved/`."""

import functools
import re
from collections.abc import Set
from pathlib import Path

from transpile.targets.names import Namer, identifier


def _words(name: str) -> frozenset[str]:
    return frozenset((Path(__file__).parent / "reserved" / name).read_text(encoding="ascii").split())


_EVERYWHERE = _words("keywords.txt") | _words("macros.txt")
# Functions, function-like macros and types. A local variable may hide these, if its function does not need them.
_GLOBAL = _EVERYWHERE | _words("library.txt")

# Our helpers, the vendors' API, and names in the style of a macro. The namer's own suffixes must make a name free.
_FAMILIES = re.compile(r"(tp_|shim_|(cuda|hip|atomic)[A-Z]|M_[A-Z\d]|[A-Z][A-Z\d]+_[A-Z\d_]+$)")
_GLOBAL_FAMILIES = re.compile(
    r"((make_)?u?(char|short|int|long|longlong|float|double)\d|u?int\d+_t|pthread_[a-z_]*[a-z])$"
)


@functools.lru_cache(4096)
def _in_family(name: str) -> bool:
    return bool(_FAMILIES.match(name)) and not re.search(r"_\d*$", name)


def _is_global(name: str) -> bool:
    return _in_family(name) or bool(_GLOBAL_FAMILIES.match(name))


def global_scope() -> Namer:
    """For types, functions and entry points."""
    return Namer(_GLOBAL, _is_global)


def local_scope(needed: Set[str]) -> Namer:
    """For the variables of a function or the fields of a struct, which must not hide the `needed` names."""
    return Namer(_EVERYWHERE, lambda name: name in needed or _in_family(name))


def entry_point(wish: str) -> str:
    """An entry point has C linkage, so a kernel called `select` would take the place of the C library's function."""
    name = identifier(wish)
    return f"{name}_kernel" if name in _GLOBAL or _is_global(name) else name
