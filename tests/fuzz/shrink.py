"""Makes a failing program smaller, for as long as it fails in the same way."""

import ast
import copy

from fuzz.compare import compare


def shrink(program, failure, backends):
    backends = [backend for backend in backends if backend.name == failure.stage]
    tree, position, progress = ast.parse(program.source), 0, False
    while True:
        edits = list(_edits(trial := copy.deepcopy(tree)))
        if position >= len(edits):
            if not progress:
                return program
            position, progress = 0, False
            continue
        edits[position]()
        smaller = program._replace(source=ast.unparse(trial) + "\n")
        if any(found.kind == failure.kind for found in compare([smaller], backends)[0]):
            program, tree, progress = smaller, trial, True
        else:
            position += 1


def _edits(tree):
    """Deleting a statement, and then putting a part of an expression in place of the whole."""
    for node in ast.walk(tree):
        for block in (getattr(node, name, None) for name in ("body", "orelse")):
            if isinstance(block, list) and not isinstance(node, ast.ClassDef):
                for index in reversed(range(len(block))):
                    if not isinstance(block[index], ast.Pass):
                        yield lambda block=block, index=index: block.__setitem__(
                            slice(index, index + 1), [ast.Pass()] * (len(block) == 1)
                        )
    for node in ast.walk(tree):
        for holder, key, child in _operands(node):
            if isinstance(child, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.IfExp | ast.Call):
                for _, _, part in _operands(child):
                    yield lambda holder=holder, key=key, part=part: holder.__setitem__(key, part)


def _operands(node):
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            yield from ((value, index, item) for index, item in enumerate(value) if isinstance(item, ast.expr))
        elif isinstance(value, ast.expr) and name != "func":
            yield vars(node), name, value
