"""Backends compile and launch. All of them, ours too, are found through an entry point group."""

import functools
from importlib.metadata import EntryPoint, entry_points

from transpile.backends.base import Backend, Binary, Program, Status
from transpile.errors import BackendUnavailable

__all__ = ["Backend", "Binary", "Program", "Status", "backend_names", "get_backend"]


@functools.cache
def _registered() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="transpile.backends")}


def backend_names() -> list[str]:
    """The reference interpreter, then the others in alphabetical order."""
    return sorted(_registered(), key=lambda name: (name != "interp", name))


@functools.cache
def get_backend(name: str) -> Backend:
    if name not in _registered():
        raise ValueError(f"there is no backend {name!r}; choose from {', '.join(backend_names())}")
    try:
        backend: Backend = _registered()[name].load()()
    except ImportError as error:
        raise BackendUnavailable(f"the {name} backend cannot be imported: {error}") from error
    return backend
