"""Arrays: loads, stores and atomic updates, each shown to the race detector."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from transpile.interp.findings import Finding
from transpile.interp.lanes import Lanes, Slot
from transpile.interp.races import Accesses, Kind, Race, Shadow
from transpile.interp.values import Data, Value, bits, columns, first, per_lane, pick, scalar_names, spell_cell
from transpile.ir.types import Array, Type


class Address(NamedTuple):
    """`size` scalars from the `start`th on, in each lane's element. `shift`, if any, adds to `start` by lane."""

    memory: Memory
    elements: Data
    start: int
    size: int
    shift: Data | None = None


class Reference(NamedTuple):
    """What an array variable stands for: the trailing axes of some memory, from each lane's element `base` on."""

    memory: Memory
    shape: tuple[int, ...]
    base: Slot | None = None


class Memory:
    """One array. A shared or local one has a copy for each block or lane, back to back, which `shape` leaves out."""

    def __init__(self, name: str, type: Array, array: Data, shadow: Shadow | None) -> None:
        self.name = name
        self.type = type
        self.shape = type.shape or array.shape[: type.ndim]
        self.shadow = shadow
        self._columns = columns(array, type.element)

    def name_of(self, cell: int) -> str:
        return spell_cell(self.name, self.shape, self.type.element, cell)

    def name_at(self, address: Address, type: Type, lane: int) -> str:
        """How the source would spell one lane's place, which holds a `type`."""
        cell = int(pick(address.elements, lane)) * len(self._columns) + address.start
        cell += 0 if address.shift is None else int(address.shift[lane])
        return self.name_of(cell).removesuffix(scalar_names(type)[0]) if address.size else self.name

    def load(self, address: Address, lanes: Lanes) -> Value:
        if self.shadow is not None and address.size:
            accesses = self._accesses(address, lanes)
            self._check_written(self.shadow, accesses.cells, lanes)
            self._report(self.shadow.read(accesses), "reads", accesses.cells, lanes)
        return self._gather(address)

    def store(self, address: Address, value: Value, lanes: Lanes) -> None:
        if not address.elements.ndim:
            address = address._replace(elements=per_lane(address.elements, lanes.count))
        if self.shadow is None or not value:
            self._scatter(address, value)
            return
        before = self._gather(address)
        self._scatter(address, value)
        changed, overwritten = (_differ(held, value) for held in (before, self._gather(address)))
        accesses = self._accesses(address, lanes)
        self._report(self.shadow.write(accesses, changed, overwritten), "writes", accesses.cells, lanes)

    def update(self, address: Address, lanes: Lanes, apply: Callable[[int, Data, Data, Data | None], None]) -> int:
        """Calls `apply(which scalar, its column, the lanes' elements, the lanes if only some)` for each column.

        Returns how many of the updates meet another thread's.
        """
        contended = 0
        if self.shadow is not None:
            accesses = self._accesses(address, lanes)
            self._check_written(self.shadow, accesses.cells, lanes)
            race, contended = self.shadow.update(accesses)
            self._report(race, "atomically updates", accesses.cells, lanes)
        elements = per_lane(address.elements, lanes.count)
        if address.shift is None:
            for scalar in range(address.size):
                apply(scalar, self._columns[address.start + scalar], elements, None)
        else:
            for column, chosen in self._shifted(address.start, address.shift):
                apply(0, column, elements[chosen], chosen)
        return contended

    def _shifted(self, start: int, shift: Data) -> list[tuple[Data, Data]]:
        """Each column that some lanes chose, with those lanes."""
        used = np.bincount(shift).nonzero()[0]
        return [(self._columns[start + offset], (shift == offset).nonzero()[0]) for offset in used]

    def _gather(self, address: Address) -> Value:
        _, elements, start, count, shift = address
        if shift is None:
            return [column[elements] for column in self._columns[start : start + count]]
        data = np.empty(len(shift), self._columns[start].dtype)
        for column, chosen in self._shifted(start, shift):
            data[chosen] = column[elements[chosen] if elements.ndim else elements]
        return [data]

    def _scatter(self, address: Address, value: Value) -> None:
        _, elements, start, count, shift = address
        if shift is None:
            for column, data in zip(self._columns[start : start + count], value, strict=True):
                column[elements] = data
        else:
            for column, chosen in self._shifted(start, shift):
                column[elements[chosen]] = value[0][chosen] if value[0].ndim else value[0]

    def _accesses(self, address: Address, lanes: Lanes) -> Accesses:
        """Each scalar that is accessed: all lanes' first scalar, then their second..."""
        cells, threads = per_lane(address.elements, lanes.count), lanes.threads
        records = lanes.machine.history.records(next(lanes.frame.stack()), threads)
        lead = _lead(cells, threads)
        if len(self._columns) != 1:
            cells = cells * len(self._columns) + address.start
        if address.shift is not None:
            cells = cells + address.shift
        if address.size > 1:
            cells = (np.arange(address.size)[:, None] + cells).ravel()
            records = records[None].repeat(address.size, 0).ravel()
        return Accesses(cells, records, lead)

    def _check_written(self, shadow: Shadow, cells: Data, lanes: Lanes) -> None:
        if self.type.space == "shared" and np.count_nonzero(fresh := shadow.last_writes(cells) == 0):
            what = f"reads {self.name_of(int(cells[first(fresh)]))}, which nothing has written"
            help = "shared memory starts with arbitrary contents: store to it, then call barrier()"
            machine = lanes.machine
            machine.warn(machine.describe(Finding.UNASSIGNED, lanes, first(fresh) % lanes.count, what, help))

    def _report(self, race: Race | None, kind: Kind, cells: Data, lanes: Lanes) -> None:
        machine = lanes.machine
        if race is None or not machine.is_new(Finding.RACE, lanes):
            return
        lane, (thread, span) = race.position % lanes.count, machine.history.decode(race.record)
        other, place = machine.grid.name(thread), self.name_of(int(cells[race.position]))
        action = "writes another value to" if kind == race.kind else race.kind
        what = f"{kind} {place}, and {other} {action} it at {span.file.name}:{span.line}"
        if len({number // machine.grid.block_size for number in (thread, int(lanes.threads[lane]))}) == 1:
            help = "put a barrier() between the two accesses"
        else:
            help = "give each thread its own element, write to a second array, or make both accesses atomic"
        found = machine.describe(Finding.RACE, lanes, lane, what, help)
        notes = (*found.notes, (span, f"{other} {race.kind} {place} here"))
        machine.warn(found._replace(message=f"data race: {found.message}", notes=notes))


def _lead(elements: Data, threads: Data) -> int | None:
    lead = int(elements[0]) - int(threads[0])
    return lead if int(elements[-1]) - int(threads[-1]) == lead and (elements - threads == lead).all() else None


def _differ(held: Value, stored: Value) -> Data:
    masks = [bits(ours) != bits(theirs) for ours, theirs in zip(held, stored, strict=True)]
    return masks[0] if len(masks) == 1 else np.concatenate(masks)
