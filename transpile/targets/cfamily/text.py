"""Users' text inside C++, and the marks that tie emitted lines to Python lines."""

from __future__ import annotations

import re

from transpile.errors import Span

_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}
_MARK = re.compile(r"\0(\d*)\0")


def string_literal(text: str) -> str:
    """ASCII, so that it means the same bytes in any source encoding."""
    characters = map(chr, text.encode(errors="replace"))
    escaped = "".join(_ESCAPES.get(c) or (c if " " <= c <= "~" else f"\\{ord(c):03o}") for c in characters)
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", escaped) + '"'


def comment(text: str) -> str:
    """One `//` line. A backslash at its end, also as a trigraph, would swallow the next line."""
    line = "".join(c if c.isprintable() else " " for c in f"// {text.removeprefix(' ')}").rstrip()
    return f"{line} //" if line.endswith(("\\", "??/")) else line


class Origins:
    """A mark in a line gives that line, and those after it, a span. Nothing else that we print holds a NUL."""

    END = "\0\0"

    def __init__(self) -> None:
        self._numbers: dict[Span, int] = {}

    def mark(self, span: Span) -> str:
        return f"\0{self._numbers.setdefault(span, len(self._numbers))}\0"

    def resolve(self, marked: str, line_directives: bool) -> tuple[str, dict[int, Span]]:
        """The text without its marks, and the span of each line that has one."""
        spans = list(self._numbers)
        lines: list[str] = []
        origins: dict[int, Span] = {}
        span, implied = None, ("", 0)
        for line in marked.split("\n"):
            if found := _MARK.search(line):
                span = spans[int(found[1])] if found[1] else None
                line = _MARK.sub("", line)
            if span and line_directives and implied != (span.file.name, span.line):
                implied = (span.file.name, span.line)
                lines.append(f"#line {span.line} {string_literal(span.file.name)}")
            lines.append(line)
            implied = (implied[0], implied[1] + 1)
            if span:
                origins[len(lines)] = span
        return "\n".join(lines), origins
