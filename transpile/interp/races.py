"""Finds data races across a whole launch, with shadow memory.

Two accesses are ordered if one thread made both, or if their block passed a barrier between them. Two that are not
ordered race, unless both read, both are atomic, or both store the same value.

An access is recorded as one integer: a stamp, which stands for a line and a time, above the thread's number.
Zero is no access.
"""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

import numpy as np

from transpile.errors import Span
from transpile.interp.grid import Grid
from transpile.interp.values import Data, first

Kind = Literal["reads", "writes", "atomically updates"]
_THREAD_BITS = 31
_THREAD_MASK = (1 << _THREAD_BITS) - 1
# How many stores' agreements are kept before they are merged.
_LOOSE_AGREEMENTS = 16


class Accesses(NamedTuple):
    """What one statement does to an array: the numbers of some scalars, each with a record."""

    cells: Data
    records: Data
    # The number of the element less that of the thread, if it is the same for all.
    lead: int | None

    @property
    def pairs(self) -> Data:
        """Each cell and its thread, as one integer."""
        pairs: Data = self.cells << _THREAD_BITS | self.records & _THREAD_MASK
        return pairs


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

    The latest gives way only to an access that is ordered after it. The other is an access that was not, and is from
    another block if there ever was such a one, since no barrier can order that.

    In most arrays each thread keeps to one element, as in `y[i]` or `y[i + 1]`. As long as all accesses have one
    `lead`, a cell implies its thread, so only stamps are kept: usually one byte for each scalar, and not eight.
    """

    def __init__(self, history: History, size: int, width: int, lead: int | None) -> None:
        self._history = history
        self._width = width
        self.lead = lead
        self._latest: Data = np.zeros(size, np.int64 if lead is None else np.uint8)
        self._other: Data | None = None

    @property
    def accessed(self) -> Data:
        return self._latest.astype(bool)

    def latest(self, cells: Data) -> Data:
        """The records, with 0 for a cell that has none."""
        kept: Data = self._latest[cells]
        if self.lead is not None and np.count_nonzero(kept):
            threads = cells // self._width - self.lead
            return np.where(kept, kept.astype(np.int64) << _THREAD_BITS | threads, 0)
        return kept

    def add(self, accesses: Accesses) -> int:
        """Returns how many of the accesses are unordered with an earlier one of this kind."""
        cells, records, lead = accesses
        if lead is not None and lead == self.lead:
            self._add_stamps(cells, records >> _THREAD_BITS)
            return 0
        if self.lead is not None:
            self._keep_whole_records()
        if np.count_nonzero(earlier := self._latest[cells]):
            self._latest[cells] = np.where(self._history.unordered(earlier, records), earlier, records)
        else:
            self._latest[cells] = records
        kept = self._latest[cells]
        if count := np.count_nonzero(lost := kept != records):
            self._add_others(cells[lost], records[lost], self._history.blocks(kept[lost]))
        return int(count)

    def rivals(self, accesses: Accesses) -> Data | None:
        """For each access, a kept one that is unordered with it, or 0. None if there are none at all."""
        cells, records, lead = accesses
        if lead is not None and lead == self.lead:
            return None
        rivals = None
        for earlier in (self.latest(cells), *(() if self._other is None else (self._other[cells],))):
            if np.count_nonzero(earlier) and np.count_nonzero(unordered := self._history.unordered(earlier, records)):
                rivals = np.where(unordered, earlier, 0 if rivals is None else rivals)
        return rivals

    def _add_stamps(self, cells: Data, stamps: Data) -> None:
        if (needed := np.min_scalar_type(stamps.max())).itemsize > self._latest.itemsize:
            self._latest = self._latest.astype(needed)
        self._latest[cells] = stamps.astype(self._latest.dtype)

    def _keep_whole_records(self) -> None:
        cells, records = np.flatnonzero(self._latest), np.zeros(len(self._latest), np.int64)
        records[cells] = self.latest(cells)
        self._latest, self.lead = records, None

    def _add_others(self, cells: Data, records: Data, home: Data) -> None:
        """`home` is the block of the latest access to each cell."""
        if self._other is None:
            self._other = np.zeros(len(self._latest), np.int64)
        foreign = self._history.blocks(records) != home
        if not foreign.all():
            other = self._other[cells]
            free = (other == 0) | (self._history.blocks(other) == home)
            self._other[cells[free]] = records[free]
        self._other[cells[foreign]] = records[foreign]


class Race(NamedTuple):
    """The access at `position` among the new ones races with an earlier `record`."""

    position: int
    record: int
    kind: Kind


class Shadow:
    """Who has accessed each scalar of one array, whose elements have `width` scalars each."""

    def __init__(self, history: History, elements: int, width: int, is_read: bool) -> None:
        self._history = history
        self._size = elements * width
        self._width = width
        self._is_read = is_read
        self._seen: dict[Kind, Witnesses] = {}
        # The stores whose values have been replaced. Agreeing with the present value is not agreeing with those.
        self._replaced: Witnesses | None = None

    def read(self, accesses: Accesses) -> Race | None:
        race = self._find(accesses, "atomically updates")
        if (writes := self._seen.get("writes")) and np.count_nonzero(stores := writes.latest(accesses.cells)):
            # Where a thread has just stored, that store stands for its read: whoever stores another value races
            # with both, and whoever stores the same value with neither.
            covered = self._history.same_stretch(stores, accesses.records)
            if agreements := self._history.agreements.get(self):
                covered |= np.isin(accesses.pairs, _merged(agreements))
            rest = (~covered).nonzero()[0]
            if not len(rest):
                return race
            accesses = Accesses(accesses.cells[rest], accesses.records[rest], accesses.lead)
            if clash := self._find(accesses, "writes"):
                race = clash._replace(position=int(rest[clash.position]))
        self._witnesses("reads", accesses).add(accesses)
        return race

    def update(self, accesses: Accesses) -> tuple[Race | None, int]:
        """Also returns how many of the updates meet another thread's."""
        contended = self._witnesses("atomically updates", accesses).add(accesses)
        return self._find(accesses, "writes", "reads"), contended

    def write(self, accesses: Accesses, changed: Data, overwritten: Data) -> Race | None:
        """A store has `changed` its scalar, or was `overwritten` with something else by a lane beside it."""
        race = self._find(accesses, "reads", "atomically updates")
        writes = self._witnesses("writes", accesses)
        if race is None and (rivals := writes.rivals(accesses)) is not None:
            race = self._disagreement(accesses, rivals, changed)
        if race is None and np.count_nonzero(overwritten):
            position = first(overwritten)
            winner = first((accesses.cells == accesses.cells[position]) & ~overwritten)
            race = Race(position, int(accesses.records[winner]), "writes")
        self._note_replaced(writes, accesses.cells, changed)
        if writes.add(accesses) and race is None and self._is_read:
            agreements = self._history.agreements.setdefault(self, [])
            agreements.append(accesses.pairs)
            if len(agreements) > _LOOSE_AGREEMENTS:
                _merged(agreements)
        return race

    def written(self) -> Data:
        """Which cells have had a store or an atomic update."""
        masks = [writes.accessed for writes in self._writers()]
        return functools.reduce(np.logical_or, masks) if masks else np.zeros(self._size, bool)

    def last_writes(self, cells: Data) -> Data:
        """For each cell, the record of a store or an atomic update that no other is ordered after, or 0."""
        records = [writes.latest(cells) for writes in self._writers()]
        return functools.reduce(np.maximum, records) if records else np.zeros(len(cells), np.int64)

    def _disagreement(self, accesses: Accesses, rivals: Data, changed: Data) -> Race | None:
        """Among stores that have `rivals`, one whose value is not that of them all."""
        race = _first_race(np.where(changed, rivals, 0), "writes")
        if race is None and self._replaced is not None:
            return _first_race(self._replaced.rivals(accesses), "writes")
        return race

    def _note_replaced(self, writes: Witnesses, cells: Data, changed: Data) -> None:
        records = writes.latest(cells)
        if np.count_nonzero(records) and np.count_nonzero(gone := changed & (records != 0)):
            self._replaced = self._replaced or Witnesses(self._history, self._size, self._width, writes.lead)
            self._replaced.add(Accesses(cells[gone], records[gone], writes.lead))

    def _writers(self) -> list[Witnesses]:
        return [witnesses for kind, witnesses in self._seen.items() if kind != "reads"]

    def _witnesses(self, kind: Kind, accesses: Accesses) -> Witnesses:
        if kind not in self._seen:
            self._seen[kind] = Witnesses(self._history, self._size, self._width, accesses.lead)
        return self._seen[kind]

    def _find(self, accesses: Accesses, *kinds: Kind) -> Race | None:
        for kind in kinds:
            if kind in self._seen and (race := _first_race(self._seen[kind].rivals(accesses), kind)):
                return race
        return None


def _first_race(rivals: Data | None, kind: Kind) -> Race | None:
    if rivals is None or not np.count_nonzero(rivals):
        return None
    position = first(rivals != 0)
    return Race(position, int(rivals[position]), kind)


def _merged(arrays: list[Data]) -> Data:
    """Replaces the arrays by their union, and returns that."""
    if len(arrays) > 1:
        arrays[:] = [np.unique(np.concatenate(arrays))]
    return arrays[0]
