"""One picture of every row that has a target: a line for each table, and a dot for each row."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from html import escape

from benchmarks.table import Row

_LABELS, _PLOT, _MARGIN, _TOP, _LINE = 430, 470, 24, 64, 30
_COLOURS = {"met": "#1a6fc4", "MISSED": "#d1491f"}
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 100, 1000, 10_000, 100_000)


def chart(rows: Iterable[Row]) -> str:
    """SVG. The axis is theirs / ours, on a logarithmic scale, so that further right is always better."""
    tables: dict[str, list[tuple[float, Row]]] = {}
    for row in rows:
        if row.cost and row.limit:
            tables.setdefault(row.table, []).append((1 / row.cost, row))
    ratios = [ratio for dots in tables.values() for ratio, _ in dots]
    low, high = min([0.5, *ratios]) / 1.2, max([2, *ratios]) * 1.2
    width, bottom = _LABELS + _PLOT + _MARGIN, _TOP + _LINE * len(tables)

    def x(ratio: float) -> str:
        return f"{_LABELS + _PLOT * math.log(ratio / low) / math.log(high / low):.1f}"

    def parts() -> Iterator[str]:
        yield f'<rect width="{width}" height="{bottom + 48}" fill="white"/>'
        yield f'<text x="{_MARGIN}" y="28" font-size="16" font-weight="bold">Each measurement against its peer</text>'
        for place, (verdict, colour) in enumerate(_COLOURS.items()):
            yield f'<circle cx="{_MARGIN + 5 + 100 * place}" cy="46" r="5" fill="{colour}"/>'
            yield f'<text x="{_MARGIN + 15 + 100 * place}" y="50">target {verdict.lower()}</text>'
        for tick in (tick for tick in _TICKS if low <= tick <= high):
            yield f'<path d="M{x(tick)} {_TOP}V{bottom}" stroke="{"#444" if tick == 1 else "#e2e2e2"}"/>'
            yield f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle" font-size="11">{tick:,g}</text>'
        middle = _LABELS + _PLOT // 2
        yield f'<text x="{middle}" y="{bottom + 36}" text-anchor="middle">their cost / ours: right is better</text>'
        for place, (title, dots) in enumerate(tables.items()):
            y = _TOP + _LINE * place + _LINE // 2
            yield f'<text x="{_LABELS - 12}" y="{y + 4}" text-anchor="end">{escape(title)}</text>'
            yield f'<path d="M{_LABELS} {y}h{_PLOT}" stroke="#f0f0f0"/>'
            for ratio, row in dots:
                dot = f'cx="{x(ratio)}" cy="{y}" r="5" fill="{_COLOURS[row.verdict]}" fill-opacity="0.6"'
                yield f"<circle {dot}><title>{escape(row.case)}: {ratio:.2f}</title></circle>"

    size = f'viewBox="0 0 {width} {bottom + 48}" width="{width}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    return "\n".join([opening, *parts(), "</svg>\n"])
