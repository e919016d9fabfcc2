"""For passes that must evaluate an expression once and use it several times."""

from transpile.errors import Span
from transpile.ir import nodes as n


class Temporaries:
    """Collects the assignments that go before a statement. A pinned value survives stores to arrays."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self.statements: list[n.Stmt] = []

    def copy(self, value: n.Expr, name: str) -> n.Var:
        var = n.Var(name, value.type)
        self.statements.append(n.Assign(var, value, self._span))
        return var

    def pin(self, value: n.Expr, name: str) -> n.Expr:
        """The value itself if it is a variable or costs nothing, and otherwise a copy."""
        if isinstance(value, n.Var | n.Const | n.Zero | n.Extent | n.Coordinate):
            return value
        return self.copy(value, name)

    def pin_place(self, place: n.Expr) -> n.Expr:
        """The same place, with its indices pinned."""
        match place:
            case n.Field():
                return n.Field(self.pin_place(place.base), place.name, place.type)
            case n.Component():
                base = self.pin_place(place.base)
                return n.Component(base, tuple(self.pin(index, "index") for index in place.indices), place.type)
            case n.Element():
                return n.Element(place.array, tuple(self.pin(index, "index") for index in place.indices), place.type)
        return place
