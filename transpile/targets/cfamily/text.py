"""Users' text inside C++, and the marks that tie emitted lines to Python lines."""

from __future__ import annotations

import re
from collections.abc import Iterator

from transpile.errors import Span

_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}
LINE_WIDTH = 120

# A bracket, a space before an operator, or one after a comma.
_CUT = re.compile(r"[][(){}]| (?=(?:[-+*/?:|^&]|&&|\|\|) )|(?<=,) ")


def string_literal(text: str) -> str:
    """ASCII, so that it means the same bytes in any source encoding."""
    characters = map(chr, text.encode(errors="replace"))
    escaped = "".join(_ESCAPES.get(c) or (c if " " <= c <= "~" else f"\\{ord(c):03o}") for c in characters)
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", escaped) + '"'


def comment(text: str) -> str:
    """One `//` line. A backslash at its end, also as a trigraph, would swallow the next line."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    line = f"// {text.removeprefix(' ')}".rstrip()
    return f"{line} //" if line.endswith(("\\", "??/")) else line


def wrapped(line: str) -> Iterator[str]:
    """A long line of code in pieces, each cut at its least nested operator or comma. Text is never cut."""
    margin = " " * (len(line) - len(line.lstrip()) + 8)
    start, lead = 0, ""
    if len(margin) < LINE_WIDTH // 2 and '"' not in line and "//" not in line:
        while len(lead) + len(line) - start > LINE_WIDTH:
            cut = _best_cut(line, start, start + LINE_WIDTH - len(lead))
            if not cut:
                break
            yield lead + line[start:cut]
            start, lead = cut + 1, margin
    yield lead + line[start:]


def _best_cut(line: str, start: int, end: int) -> int:
    """The position of a space in the later two thirds of the stretch, or 0."""
    depth, choices = 0, []
    for found in _CUT.finditer(line, start, end):
        if found[0] in "([{)]}":
            depth += 1 if found[0] in "([{" else -1
        elif found.start() > start + (end - start) // 3:
            choices.append((-depth, line[found.end()] not in "*/", found.start()))
    return max(choices)[-1] if choices else 0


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
            if "\0" in line:
                parts = line.split("\0")
                span, line = spans[int(parts[1])] if parts[1] else None, "".join(parts[::2])
            for piece in wrapped(line) if span and len(line) > LINE_WIDTH else (line,):
                if span and line_directives and implied != (span.file.name, span.line):
                    implied = (span.file.name, span.line)
                    lines.append(f"#line {span.line} {string_literal(span.file.name)}")
                lines.append(piece)
                implied = (implied[0], implied[1] + 1)
                if span:
                    origins[len(lines)] = span
        return "\n".join(lines), origins
