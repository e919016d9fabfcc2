"""Finds data races across a whole launch, with shadow memory.

Two accesses are ordered if one thread made both, or if their block passed a barrier between them. Two that are not
ordered race, unless both read, both are atomic, or both store the same value.

An access is recorded as one integer: a stamp, which stands for a line and a time, above the thread's number.
Zero is no access.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from transpile.errors import Span
from transpile.interp.grid import Grid
from transpile.interp.values import Data, first

Kind = Literal["reads", "writes", "atomically updates"]
_THREAD_BITS = 31
_THREAD_MASK = (1 << _THREAD_BITS) - 1


class History:
    """Gives out records, and says which of them are ordered."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._spans: list[Span] = []
        self._stamps: dict[Span, int] = {}
        # For each block, the lowest record that can come after its last barrier.
        self._fences: Data | None = None
        # (cell, thread) of the running threads' stores, since the last barrier, of a value that another thread stored.
        self.agreements: dict[Shadow, list[Data]] = {}

    def records(self, span: Span, threads: Data) -> Data:
        if (stamp := self._stamps.get(span)) is None:
            self._spans.append(span)
            stamp = self._stamps[span] = len(self._spans)
        return threads | np.int64(stamp << _THREAD_BITS)

    def barrier(self, blocks: Data) -> None:
        if self._fences is None:
            self._fences = np.zeros(self._grid.blocks, np.int64)
        self._stamps.clear()
        self.agreements.clear()
        self._fences[blocks] = len(self._spans) + 1 << _THREAD_BITS

    def decode(self, record: int) -> tuple[int, Span]:
        """The thread and the line of an access."""
        return record & _THREAD_MASK, self._spans[(record >> _THREAD_BITS) - 1]

    def blocks(self, records: Data) -> Data:
        return self._grid.block_of(records & _THREAD_MASK)

    def same_stretch(self, earlier: Data, records: Data) -> Data:
        """Where the earlier access is the same thread's, with no barrier since."""
        since = 1 if self._fences is None else np.maximum(self._fences[self.blocks(records)], 1)
        found: Data = ((earlier ^ records) & _THREAD_MASK == 0) & (earlier >= since)
        return found

    def unordered(self, earlier: Data, records: Data) -> Data:
        """Where there is an earlier access that could as well have come later."""
        found: Data = ((earlier ^ records) & _THREAD_MASK != 0) & (earlier != 0)
        if self._fences is not None:
            blocks = self.blocks(records)
            found &= (earlier >= self._fences[blocks]) | (self.blocks(earlier) != blocks)
        return found


class Witnesses:
    """Two accesses of one kind for each scalar, such that whatever races with any access races with one of them.

    `latest` gives way only to an access that is ordered after it. `other` is an access that was not, and is from
    another block if there ever was such a one, since no barrier can order that.
    """

    def __init__(self, history: History, size: int) -> None:
        self._history = history
        self.latest = np.zeros(size, np.int64)
        self._other: Data | None = None
        # Most kernels sweep an array once, in order. As long as one does, no cell from here on has been accessed.
        self._frontier = 0

    def is_untouched(self, cells: Data) -> bool:
        return self._frontier < len(self.latest) and cells[0] >= self._frontier and cells.min() >= self._frontier

    def add(self, cells: Data, records: Data) -> int:
        """Returns how many of the accesses are unordered with an earlier one of this kind."""
        if cells[0] >= self._frontier and (cells[1:] > cells[:-1]).all():
            self.latest[cells], self._frontier = records, int(cells[-1]) + 1
            return 0
        history, earlier, self._frontier = self._history, self.latest[cells], len(self.latest)
        if np.count_nonzero(earlier):
            self.latest[cells] = np.where(history.unordered(earlier, records), earlier, records)
        else:
            self.latest[cells] = records
        kept = self.latest[cells]
        lost = kept != records
        if not np.count_nonzero(lost):
            return 0
        if self._other is None:
            self._other = np.zeros(len(self.latest), np.int64)
        cells, records, home = cells[lost], records[lost], history.blocks(kept[lost])
        foreign = history.blocks(records) != home
        if not foreign.all():
            other = self._other[cells]
            free = (other == 0) | (history.blocks(other) == home)
            self._other[cells[free]] = records[free]
        self._other[cells[foreign]] = records[foreign]
        return len(records)

    def rivals(self, cells: Data, records: Data) -> Data | None:
        """For each access, a kept one that is unordered with it, or 0. None if there are none at all."""
        if self.is_untouched(cells):
            return None
        rivals = None
        for kept in (self.latest, self._other):
            if kept is not None and np.count_nonzero(earlier := kept[cells]):
                unordered = self._history.unordered(earlier, records)
                if np.count_nonzero(unordered):
                    rivals = np.where(unordered, earlier, 0 if rivals is None else rivals)
        return rivals


class Race(NamedTuple):
    """The access at `position` among the new ones races with an earlier `record`."""

    position: int
    record: int
    kind: Kind


class Shadow:
    """Who has accessed each scalar of one array. `cells` number its scalars, and come with a record each."""

    def __init__(self, history: History, size: int, is_read: bool) -> None:
        self._history = history
        self._size = size
        self._is_read = is_read
        self._seen: dict[Kind, Witnesses] = {}

    def read(self, cells: Data, records: Data) -> Race | None:
        race = self._find(cells, records, "atomically updates")
        if "writes" in self._seen and not self._seen["writes"].is_untouched(cells):
            # Where a thread has just stored, that store stands for its read: whoever stores another value races
            # with both, and whoever stores the same value with neither.
            own = self._history.same_stretch(self._seen["writes"].latest[cells], records)
            if agreements := self._history.agreements.get(self):
                own |= np.isin(_pairs(cells, records), _merged(agreements))
            rest = (~own).nonzero()[0]
            if not len(rest):
                return race
            cells, records = cells[rest], records[rest]
            if clash := self._find(cells, records, "writes"):
                race = clash._replace(position=int(rest[clash.position]))
        self._witnesses("reads").add(cells, records)
        return race

    def update(self, cells: Data, records: Data) -> tuple[Race | None, int]:
        """Also returns how many of the updates meet another thread's."""
        contended = self._witnesses("atomically updates").add(cells, records)
        return self._find(cells, records, "writes", "reads"), contended

    def write(self, cells: Data, records: Data, changed: Data, overwritten: Data) -> Race | None:
        """A store has `changed` its scalar, or was `overwritten` with something else by a lane beside it."""
        race = self._find(cells, records, "reads", "atomically updates")
        writes = self._witnesses("writes")
        rivals = writes.rivals(cells, records)
        if race is None and rivals is not None and np.count_nonzero(clash := (rivals != 0) & changed):
            race = Race(first(clash), int(rivals[first(clash)]), "writes")
        if race is None and np.count_nonzero(overwritten):
            position = first(overwritten)
            race = Race(position, int(records[first((cells == cells[position]) & ~overwritten)]), "writes")
        if writes.add(cells, records) and race is None and self._is_read:
            agreements = self._history.agreements.setdefault(self, [])
            agreements.append(_pairs(cells, records))
            if len(agreements) > 16:
                _merged(agreements)
        return race

    def last_writes(self, cells: Data | slice) -> Data:
        """For each cell, the record of a store or an atomic update that no other is ordered after, or 0."""
        kinds = [self._seen[kind].latest[cells] for kind in ("writes", "atomically updates") if kind in self._seen]
        return np.maximum.reduce(kinds) if kinds else np.zeros(self._size, np.int64)[cells]

    def _witnesses(self, kind: Kind) -> Witnesses:
        if kind not in self._seen:
            self._seen[kind] = Witnesses(self._history, self._size)
        return self._seen[kind]

    def _find(self, cells: Data, records: Data, *kinds: Kind) -> Race | None:
        for kind in kinds:
            if kind in self._seen and (rivals := self._seen[kind].rivals(cells, records)) is not None:
                position = first(rivals != 0)
                return Race(position, int(rivals[position]), kind)
        return None


def _merged(arrays: list[Data]) -> Data:
    """Replaces the arrays by their union, and returns that."""
    if len(arrays) > 1:
        arrays[:] = [np.unique(np.concatenate(arrays))]
    return arrays[0]


def _pairs(cells: Data, records: Data) -> Data:
    pairs: Data = cells << _THREAD_BITS | records & _THREAD_MASK
    return pairs
