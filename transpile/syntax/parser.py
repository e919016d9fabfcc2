"""Runs Lark's LALR parser over one statement or expression."""

from __future__ import annotations

import ast
import functools
import sys
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from transpile.errors import Span
from transpile.paths import cache_folder, data_folder
from transpile.syntax.builder import Builder
from transpile.syntax.lexer import Lexer, Mistake, Token
from transpile.syntax.limits import MAX_TOKENS
from transpile.syntax.messages import explain

if TYPE_CHECKING:
    from lark import Lark
    from lark.grammar import Rule


def parse_statement(text: str, at: Span) -> ast.stmt:
    """`text` starts where `at` does. Raises CompileError."""
    try:
        statement: ast.stmt = _parse(text, at.line, at.column, "statement_input")
    except Mistake as mistake:
        raise mistake.located_in(at.file) from None
    return statement


def parse_expression(text: str, at: Span) -> ast.expr:
    """For text that is not in the file as it stands, such as a string annotation. Every node is placed at `at`."""
    try:
        expression: ast.expr = _parse(text.strip(), at.line, at.column, "expression_input")
    except Mistake as mistake:
        mistake.start, mistake.end = (at.line, at.column), (at.end_line, at.end_column)
        raise mistake.located_in(at.file) from None
    for node in ast.walk(expression):
        if isinstance(node, ast.expr | ast.keyword):
            _, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset = at
    return expression


def _parse(text: str, line: int, column: int, start: str) -> Any:
    from lark import UnexpectedToken

    lark, lexer = _load()
    # Our tokens have all that the parser reads, at a third of the cost of Lark's.
    state: Any = lark.parse_interactive(start=start).parser_state
    tokens = list(islice(lexer.tokens(text, line, column), MAX_TOKENS + 1))
    if len(tokens) > MAX_TOKENS:
        message = f"this statement is over the limit of {MAX_TOKENS:,} words and symbols"
        raise Mistake(
            tokens[0].start, tokens[0].end, message, "split it into helpers, or pass data as arrays", "limits"
        )
    end = tokens[-1].end if tokens else (line, column)
    feed = state.feed_token
    try:
        for token in tokens:
            feed(token)
        tokens.append(token := Token("$END", "", end, end))
        return feed(token, True)
    except UnexpectedToken as error:
        expected = {t.pattern.value for t in lark.terminals if t.name in error.expected} | set(error.expected)
        raise explain(tokens, tokens.index(token), expected) from None


@functools.cache
def _load() -> tuple[Lark, Lexer]:
    from lark import Lark

    # Lark's default is a pickle in the shared temporary folder, where anyone could plant one.
    # It rebuilds a cache that is stale or corrupt, and does without one that it cannot write.
    cache: str | bool = str(cache_folder() / f"grammar-{sys.implementation.cache_tag}.pickle")
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
    except OSError:
        cache = False
    grammar = (data_folder("grammar") / "kernel.lark").read_text(encoding="utf-8")
    starts = ["statement_input", "expression_input"]
    lark = Lark(grammar, parser="lalr", lexer="basic", start=starts, transformer=Builder(), cache=cache)
    _streamline(lark.parse_interactive(start=starts[0]).parser_state.parse_conf)
    return lark, Lexer(lark.terminals)


class _Reduction:
    """What Lark's parser reads of a rule. The rule itself hashes and compares in Python, at every reduction."""

    __slots__ = ("expansion", "origin")

    def __init__(self, rule: Rule) -> None:
        self.expansion = rule.expansion
        self.origin = rule.origin


def _streamline(tables: Any) -> None:
    """Makes reductions cheap. Three in four only pass an operand up to a looser level."""
    rules = {id(to): to for actions in tables.states.values() for _, to in actions.values() if not isinstance(to, int)}
    reductions = {key: _Reduction(rule) for key, rule in rules.items()}
    for key, rule in rules.items():
        passes_up = rule.options.expand1 and not rule.alias and [part.is_term for part in rule.expansion] == [False]
        tables.callbacks[reductions[key]] = itemgetter(0) if passes_up else tables.callbacks[rule]
    for actions in tables.states.values():
        actions.update({token: (action, reductions.get(id(to), to)) for token, (action, to) in actions.items()})
