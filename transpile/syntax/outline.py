"""Splits a file into statements, nested by indentation, without parsing any of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from transpile.errors import Diagnostic, SourceFile, Span
from transpile.syntax.limits import MAX_NESTING
from transpile.syntax.masking import UNCLOSED_QUOTE, Comment, mask
from transpile.syntax.statement import Statement, outside_brackets

_ONE_KIND_OF_BRACKET = str.maketrans("[]{}", "()()")
_LEAD = re.compile(r"([ \t\f]*)(@|(?:async\s+)?(\w*))")
# These words begin a statement wherever they stand, so a bracket that is still open before one was never closed.
_NEVER_IN_BRACKETS = re.compile(r"\s*(?:def|class|import|return|while|try|elif|with)\b")
_CLAUSES = frozenset({"def", "class", "if", "elif", "else", "try", "except", "finally", "with", "for", "while"})


class Outline(NamedTuple):
    """`comments` are by line. `errors` are the brackets and quotes that do not pair, anywhere in the file."""

    statements: list[Statement]
    comments: dict[int, Comment]
    errors: list[Diagnostic]


def scan(source: SourceFile) -> Outline:
    """Never raises. A statement that is not valid Python does so when it is parsed, and spares the others."""
    masked, comments = mask("\n".join(source.lines) + "\n")
    outline = Outline([], comments, [])
    # The blocks that are open: each one's indentation, the statement that heads it, and where its statements go.
    blocks: list[tuple[int, Statement | None, list[Statement]]] = [(-1, None, outline.statements)]
    decorators: list[Statement] = []
    last_line = 0
    for line, end_line, code in _logical_lines(source, masked, outline.errors):
        lead = _LEAD.match(code)
        assert lead
        margin, word = lead[1], lead[2] if lead[3] is None else lead[3]
        indent = len(margin.rpartition("\f")[2].expandtabs())
        while indent <= blocks[-1][0]:
            _close(blocks.pop()[1], last_line)
        _, parent, siblings = blocks[-1]
        start = len(margin)
        if word == "@":
            decorators.append(Statement(source, line, start, code[start:], word))
            continue
        last_line = end_line
        if word in _CLAUSES or code[-1] == ":" or (word == "case" and parent and parent.word == "match"):
            end = len(code) if code[-1] == ":" else _end_of_header(code)
            clause = Statement(source, line, start, code[start:end], word, opens_block=True)
            if decorators and word in ("def", "class"):
                clause.decorate(decorators)
            clause.body += _simple_statements(source, line, code, end)
            siblings.append(clause)
            if len(blocks) <= MAX_NESTING:
                blocks.append((indent, clause, clause.body))
        elif ";" in code:
            siblings += _simple_statements(source, line, code, start)
        else:
            siblings.append(Statement(source, line, start, code[start:], word))
        if decorators:
            decorators = []
    for _, head, _ in blocks:
        _close(head, last_line)
    return outline


def _close(head: Statement | None, last_line: int) -> None:
    if head:
        head.last_line = last_line


def _end_of_header(code: str) -> int:
    """Where the body starts in `if x: y`."""
    colon = re.search(":(?!=)", outside_brackets(code))
    return colon.end() if colon else len(code)


def _simple_statements(source: SourceFile, line: int, code: str, start: int) -> Iterator[Statement]:
    if start == len(code):
        return
    counted = line_start = 0
    for part in re.compile(r"(?=[^\s;\\])(\w*)[^;]*").finditer(code, start):
        if breaks := code.count("\n", counted, part.start()):
            line, line_start = line + breaks, code.rfind("\n", 0, part.start()) + 1
        counted = part.start()
        yield Statement(source, line, part.start() - line_start, part[0].rstrip(), part[1])


def _logical_lines(source: SourceFile, masked: str, errors: list[Diagnostic]) -> Iterator[tuple[int, int, str]]:
    """The first line, last line and text of each run of lines that brackets or backslashes join."""
    rows = masked.split("\n")
    # The change of depth on each line.
    steps = [row.count("(") - row.count(")") for row in masked.translate(_ONE_KIND_OF_BRACKET).split("\n")]
    any_unclosed_quote = UNCLOSED_QUOTE in masked
    first = hopeless_until = 0
    while first < len(rows):
        code = rows[first].rstrip()
        end, depth = first + 1, steps[first]
        if depth > 0 or code.endswith("\\"):
            # A search that fails is not repeated from each of the lines that it covered.
            while end < len(rows) and (depth > 0 or rows[end - 1].endswith("\\")):
                if depth > 0 and _NEVER_IN_BRACKETS.match(rows[end]):
                    break
                if first < hopeless_until and _starts_afresh(rows[end], rows[first], steps[end]):
                    break
                depth += steps[end]
                end += 1
            if depth > 0:
                hopeless_until = max(hopeless_until, end)
                end = next((i for i in range(first + 1, end) if _starts_afresh(rows[i], rows[first], steps[i])), end)
            code = "\n".join(rows[first:end]).rstrip()
        if depth or (any_unclosed_quote and UNCLOSED_QUOTE in code):
            errors.append(_unpaired(source, first + 1, code))
        if code:
            yield first + 1, first + 1 + code.count("\n"), code
        first = end


def _starts_afresh(row: str, first_row: str, step: int) -> bool:
    """Whether `row` is indented like a new statement, rather than like the rest of the one on `first_row`."""
    text = row.lstrip()
    return bool(text) and step >= 0 and len(row) - len(text) <= len(first_row) - len(first_row.lstrip())


def _unpaired(source: SourceFile, line: int, code: str) -> Diagnostic:
    opened: list[int] = []
    for found in re.finditer(rf"[][(){{}}{UNCLOSED_QUOTE}]", code):
        mark, at = found[0], found.start()
        if mark in "([{":
            opened.append(at)
        elif mark == UNCLOSED_QUOTE:
            message = "this string is never closed"
            break
        elif not opened:
            message = f"this '{mark}' closes nothing"
            break
        elif code[at := opened.pop()] + mark not in ("()", "[]", "{}"):
            message = f"this '{code[at]}' is never closed"
            break
    else:
        at = opened[-1]
        message = f"this '{code[at]}' is never closed"
    line += code.count("\n", 0, at)
    column = at - code.rfind("\n", 0, at) - 1
    return Diagnostic(Span(source, line, column, line, column + 1), message, reason="syntax error")
