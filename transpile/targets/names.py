"""The one namer: turns users' names into identifiers that are legal and unique in a target language."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Container, Hashable


@functools.lru_cache(4096)
def identifier(wish: str) -> str:
    """The nearest name that is ASCII and starts with a letter, with no double underscore, as C++ and WGSL need."""
    if not wish.isascii():
        wish = "".join(_spell(c) for c in unicodedata.normalize("NFKD", wish) if not unicodedata.combining(c))
    name = re.sub(r"[\W_]+", "_", wish).lstrip("_")
    return name if name[:1].isalpha() else f"v{name}"


def _spell(character: str) -> str:
    if character.isascii():
        return character
    words = unicodedata.name(character, "").split()
    if words[:1] == ["GREEK"]:
        return f"_{words[-1].capitalize() if character.isupper() else words[-1].lower()}_"
    return f"_u{ord(character):04x}_"


class Namer:
    """A scope of names. A name is never given out twice, and never hides or is hidden by one in an outer scope.

    `reserved` holds the language's own names. `is_reserved` can rule out whole families, such as macros' names;
    it must accept a name once `_` or `_2` is added to it.
    """

    def __init__(self, reserved: Container[str] = (), is_reserved: Callable[[str], bool] = lambda name: False) -> None:
        self._reserved = reserved
        self._is_reserved = is_reserved
        self._outer: Namer | None = None
        self._inner: Namer | None = None
        self._names: dict[Hashable, str] = {}
        self._taken: set[str] = set()
        self._suffixes: dict[str, int] = {}

    def child(self) -> Namer:
        """A scope for one function. Opening the next one closes this one."""
        self._inner = Namer(self._reserved, self._is_reserved)
        self._inner._outer = self
        return self._inner

    def name(self, key: Hashable, wish: str) -> str:
        """The name of `key`, in this scope or an outer one. The first call chooses it."""
        scope: Namer | None = self
        while scope:
            if key in scope._names:
                return scope._names[key]
            scope = scope._outer
        self._names[key] = self.fresh(wish)
        return self._names[key]

    def fresh(self, wish: str) -> str:
        name = identifier(wish)
        stem = name.rstrip("_")
        if name in self._reserved or self._is_reserved(name):
            name = self._first_free(f"{stem}_", stem)
        elif self._clashes(name):
            name = self._first_free(name, stem)
        self._taken.add(name)
        return name

    def _first_free(self, name: str, stem: str) -> str:
        while name in self._reserved or self._is_reserved(name) or self._clashes(name):
            self._suffixes[stem] = self._suffixes.get(stem, 1) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        return name

    def _clashes(self, name: str) -> bool:
        scope: Namer | None = self
        while scope and scope._inner:
            scope = scope._inner
        while scope:
            if name in scope._taken:
                return True
            scope = scope._outer
        return False
