"""The decorators. They leave helpers as they are, and make a kernel launchable."""

from __future__ import annotations

import contextlib
import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import transpile
from transpile.api.kernel import Kernel
from transpile.lang._host import source_of

__all__ = ["func", "func_grad", "func_replay", "kernel", "overload", "struct"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)


class _Imported:
    """Stands in for the `Kernel`, which is compiled from the function's file when it is first used."""

    def __init__(self, function: Callable[..., Any], enclosing: Mapping[str, object]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._enclosing = enclosing

    def __call__(self, *args: Any, **keywords: Any) -> None:
        raise TypeError(f"a kernel is launched, not called: {self._function.__name__}.launch(dim, ...)")

    def __getattr__(self, name: str) -> Any:
        if not hasattr(Kernel, name) or name.startswith("__"):
            raise AttributeError(f"a kernel has no attribute {name!r}")
        return getattr(self._kernel, name)

    @functools.cached_property
    def _kernel(self) -> Kernel:
        function = self._function
        path, name = Path(function.__code__.co_filename), function.__qualname__.replace(".<locals>", "")
        if not path.is_file():
            raise OSError(f"a kernel is compiled from its file, and `{name}` has none: move it into a .py file")
        if function.__qualname__.count("<locals>") > 1:
            raise TypeError(f"`{name}` is nested in two functions: name it, with their arguments, to transpile.load")
        # The file has run, so what only the host could compute is known. These are the names that -D would use.
        module = path.parent.name if path.stem == "__init__" else path.stem
        define = {f"{module}.{key}": text for key, text in _constants(function.__globals__).items()}
        define |= {f"{module}.{name.rpartition('.')[0]}.{key}": value for key, value in self._enclosing.items()}
        loaded = transpile.load(path, define)
        if name in loaded and loaded.declarations[name].line > _last_line(function):
            raise ValueError(f"{path} declares `{name}` again, further down: give each kernel a name of its own")
        return loaded[name]


def _last_line(function: Callable[..., Any]) -> int:
    return max(line or 0 for _, _, line in function.__code__.co_lines())


def _constants(variables: Mapping[str, object]) -> dict[str, object]:
    """As source text, those that the kernel language has values for."""
    found: dict[str, object] = {}
    for name, value in variables.items():
        # Not the script's data: a kernel takes that as parameters.
        if not isinstance(value, TypeVar) and value is not Any and _size(value) <= 64:
            with contextlib.suppress(TypeError):
                found[name] = source_of(value)
    return found


def _size(value: object) -> int:
    size = len(value) if isinstance(value, list | tuple) else getattr(value, "size", 1)
    return size if isinstance(size, int) else 1


def _declare(function: Callable[..., Any]) -> Kernel:
    """Call it directly from the decorator: it reads the variables of the function that declares the kernel."""
    enclosing: dict[str, object] = {}
    if "<locals>" in function.__qualname__:
        factory = inspect.getargvalues(inspect.stack(0)[2].frame)
        # An argument with no spelling stays as it is. The checker refuses it, rather than use the default.
        enclosing = {name: factory.locals[name] for name in factory.args} | _constants(factory.locals)
    return typing.cast(Kernel, _Imported(function, enclosing))


@typing.overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@typing.overload
def kernel(*, block_dim: int | tuple[int, ...] = ..., **ignored: Any) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(function: Callable[..., None] | None = None, /, **options: Any) -> Any:
    """Declares a kernel, which each thread of a launch runs. With `block_dim`, its threads cooperate in blocks."""
    return _declare(function) if function else lambda function: _declare(function)


@typing.overload
def func(function: _Function, /) -> _Function: ...
@typing.overload
def func(**ignored: Any) -> Callable[[_Function], _Function]: ...
def func(function: Any = None, /, **options: Any) -> Any:
    """Declares a helper that kernels can call. Several may have one name, if their parameters' types differ."""
    return function or func


def struct(cls: _Class) -> _Class:
    """Declares a struct, whose fields are the class's annotations. A launch takes one as a dict of its fields."""
    return cls


def func_grad(forward: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Declares the gradient of `forward`. It takes the same parameters, then the adjoint of each result."""
    return func


def func_replay(forward: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Accepted for Warp's sake, and not used."""
    return func


def overload(generic: Any, arg_types: Any = None) -> Any:
    """Names the types that a generic kernel is emitted for. A launch needs none: it takes those of its arguments."""
    return generic if isinstance(generic, _Imported) else _Imported(generic, {})
