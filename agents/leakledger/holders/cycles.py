"""Finds garbage as the collector does: objects whose reference counts are all from one another.

Only the newest objects are looked at. A reference from any other makes its target count as live.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from leakledger.holders import frames, layouts
from leakledger.holders.chains import name_of, one_line, suffix
from leakledger.holders.heap import Heap
from leakledger.holders.kinds import Form, Kind
from leakledger.holders.links import Links
from leakledger.holders.memory import Torn
from leakledger.holders.steps import SILENT, How, Step

_BREADTH, _MOST_PARTS, _LONGEST_CYCLE = 4096, 4, 64
_CONTAINERS = (Form.DICT, Form.LIST, Form.TUPLE, Form.SET, Form.DEQUE, Form.CELL)


def newest(heap: Heap, interpreter: int, most: int) -> Iterator[int]:
    """Up to `most` objects from the end of each generation. A collection may splice the lists meanwhile."""
    start = interpreter + heap.layout.interpreter_generations
    heads = [start + index * layouts.GENERATION_SIZE for index in range(layouts.GENERATIONS)]
    for head in heads:
        with suppress(Torn):
            for _ in range(most):
                head = heap.memory.word(head + layouts.GC_PREVIOUS) & ~3
                if head in heads:
                    break
                yield head + layouts.GC_HEAD_SIZE


class Garbage:
    """What is unreachable among some objects and those that only they refer to."""

    def __init__(self, heap: Heap, objects: Iterable[int], most: int) -> None:
        self._heap = heap
        self.kinds: dict[int, Kind] = {}
        self._targets: dict[int, list[int]] = {}
        self._cycles: dict[int, tuple[int, ...]] = {}
        self._counts: dict[int, int] = {}
        self._inside: Counter[int] = Counter()
        links = Links(heap, _BREADTH)
        waiting = list(dict.fromkeys(objects))
        for address in waiting:
            if len(self.kinds) < most and address not in self.kinds:
                with suppress(Torn):
                    waiting += self._add(address, links)
        self._drop_the_living()
        self._referrer = {target: owner for owner in self.kinds for target in self._targets[owner]}

    def _add(self, address: int, links: Links) -> list[int]:
        """Gives the objects whose references are now all accounted for."""
        kind = self._heap.kind(address)
        if not kind or kind.form in (Form.LEAF, Form.CLASS):
            return []
        self._counts[address] = self._heap.memory.word(address)
        targets = (
            [link.target for link in links.of(address, kind, SILENT)] if kind.form is not Form.INT else []
        )
        self.kinds[address], self._targets[address] = kind, targets
        self._inside.update(targets)
        for target in targets:
            if target not in self._counts:
                self._counts[target] = int.from_bytes(self._heap.memory.some(target, 8), "little")
        return [target for target in targets if self._inside[target] == self._counts[target]]

    def _drop_the_living(self) -> None:
        living = [address for address in self.kinds if self._inside[address] != self._counts[address]]
        for address in living:
            if self.kinds.pop(address, None):
                living += self._targets[address]

    def cycle_above(self, address: int) -> tuple[int, ...]:
        """A cycle that keeps this object, in the order of its references."""
        trail: dict[int, None] = {}
        while address not in self._cycles and address not in trail and address in self._referrer:
            trail[address] = None
            address = self._referrer[address]
        cycle = self._cycles.get(address, ())
        if address in trail:
            members = list(trail)
            cycle = tuple(members[members.index(address) :][::-1])
            # The collector cannot see through other objects, and a pointer in one may be borrowed.
            if not all(self.kinds[member].flags & layouts.HAS_GC for member in cycle):
                cycle = ()
        self._cycles.update(dict.fromkeys(trail, cycle))
        return cycle

    def still_has(self, cycle: tuple[int, ...]) -> bool:
        """Reads the cycle again: a reference that moved while the counts were read can fake garbage."""
        members = cycle[:_LONGEST_CYCLE]
        if any(self._heap.kind(member) is not self.kinds[member] for member in members):
            return False
        return all(self._heap.memory.word(member) == self._inside[member] for member in members)

    def write(self, cycle: tuple[int, ...]) -> str:
        """Such as `Node.parent -> Node.children[...]`."""
        start = next((at for at, member in enumerate(cycle) if self.kinds[member].form not in _CONTAINERS), 0)
        members = [*cycle[start:], *cycle[: start + 1]][:_LONGEST_CYCLE]
        parts: list[str] = []
        step = SILENT
        for member, following in pairwise(members):
            kind = self.kinds[member]
            links = Links(self._heap, 0, following).of(member, kind, step)
            if not (steps := [link.step for link in links if link.target == following]):
                raise Torn
            step = steps[0]
            if kind.form not in _CONTAINERS or not parts:
                parts.append(kind.name.rpartition(".")[2][:60])
            parts[-1] = self._with_step(parts[-1], step)
        parts = list(dict.fromkeys(part for part in parts if part not in ("traceback", "frame")))
        first = parts.index(min(parts, key=lambda part: (len(part), part))) if parts else 0
        return one_line(" -> ".join([*parts[first:], *parts[:first]][:_MOST_PARTS]))

    def _with_step(self, part: str, step: Step) -> str:
        if step.how is How.LOCAL:
            return f"{name_of(self._heap, step) or 'a value'} in {frames.place(self._heap, step.detail)}"
        if step.how is How.CAPTURED:
            return f"{name_of(self._heap, step)} in a closure"
        return part if " " in part else part + suffix(self._heap, step)
