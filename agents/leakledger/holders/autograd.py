"""The blocks that an autograd graph keeps for its backward pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile

from leakledger.holders.arrays import Arrays
from leakledger.holders.cpp import NODES, Role
from leakledger.holders.kinds import Form
from leakledger.holders.links import Links
from leakledger.holders.memory import Torn
from leakledger.holders.sampling import spread
from leakledger.holders.steps import SILENT

_HEAD_WORDS, _UNKNOWN_SIZE, _FEWEST_BRANCHES, _MOST_CONTEXT, _READ_WHOLE = 18, 1024, 4, 64, 16


@dataclass
class _Habits:
    """Where the nodes of one class keep tensors."""

    nodes: int = 0
    fields: set[int] = field(default_factory=set)
    irregular: bool = False


class Graphs:
    """Looks into about `effort` nodes for each question, and counts up to four times as many."""

    def __init__(self, arrays: Arrays, effort: int) -> None:
        self._arrays = arrays
        self._cpp = arrays.cpp
        self._memory = arrays.heap.memory
        self._effort = effort
        self._habits: defaultdict[int, _Habits] = defaultdict(_Habits)

    def blocks(self, tops: Sequence[int], weight: float) -> Iterator[tuple[int, float]]:
        """A sample of the blocks under these `grad_fn`s, each with the number that it stands for."""
        seen = set(tops)
        sums = list(tops) if len(tops) >= _FEWEST_BRANCHES else []
        branches = sums or self._terms(tops, seen, sums)
        nodes: list[int] = []
        taken = 0
        for index in spread(len(branches)):
            if taken >= _FEWEST_BRANCHES and len(nodes) >= self._effort:
                break
            nodes += self._under(branches[index], seen)
            taken += 1
        chosen = [nodes[index] for index in islice(spread(len(nodes)), self._effort)]
        for node in chosen:
            for block in self._saved(node):
                yield block, weight * len(branches) / taken * len(nodes) / len(chosen)
        if branches is not sums:
            for node in sums[: self._effort]:
                yield from ((block, weight * max(len(sums) / self._effort, 1)) for block in self._saved(node))

    def _terms(self, tops: Sequence[int], seen: set[int], sums: list[int]) -> list[int]:
        """A running total is a long spine of nodes of one class. What hangs from it can be sampled."""
        terms: list[int] = []
        sums += tops
        tables = {self._cpp.table(top) for top in tops}
        for node in islice(sums, 8 * self._effort):
            for following, table in self._next(node):
                if following not in seen:
                    seen.add(following)
                    (sums if table in tables else terms).append(following)
        return terms

    def _under(self, top: int, seen: set[int]) -> list[int]:
        nodes = [top]
        for node in islice(nodes, 4 * self._effort):
            for following, _ in self._next(node):
                if following not in seen:
                    seen.add(following)
                    nodes.append(following)
        return nodes

    def _next(self, node: int) -> list[tuple[int, int]]:
        """Only a node's first vector, its edges, is followed: a stale word could lead into another graph."""
        edges = next(self._cpp.vectors(self._memory.some_words(node, _HEAD_WORDS)), ())
        tables = ((word, self._cpp.table(word)) for word in edges if word)
        return [(word, table) for word, table in tables if self._cpp.role_of_table(table) in NODES]

    def _saved(self, node: int) -> list[int]:
        """Most nodes are read only where others of their class had a tensor."""
        table = self._cpp.table(node)
        habits = self._habits[table]
        habits.nodes += 1
        if habits.nodes > _READ_WHOLE and habits.nodes % _READ_WHOLE and not habits.irregular:
            words = self._memory.some_words(node, max(habits.fields, default=-1) + 1)
            return self._blocks_of(words[index] for index in habits.fields if index < len(words))
        words = self._body(node)
        fields = [index for index, word in enumerate(words) if word and self._cpp.role(word) is Role.TENSOR]
        habits.fields.update(fields)
        others = self._in_vectors(words)
        if self._cpp.role_of_table(table) is Role.PYTHON_NODE:
            habits.irregular = True
            with suppress(Torn):
                others += self._in_context(words)
        habits.irregular |= bool(others)
        return self._blocks_of(words[index] for index in fields) + others

    def _body(self, node: int) -> Sequence[int]:
        """Up to the end of the node's allocation or, under another allocator, to the next known object."""
        size = self._memory.allocation_size(node)
        # make_shared puts two words before the object.
        size = size or (self._memory.allocation_size(node - 16) or _UNKNOWN_SIZE) - 16
        words = self._memory.some_words(node, size // 8)
        return [*words[:1], *takewhile(lambda word: not self._cpp.known_table(word), words[1:])]

    def _in_vectors(self, words: Sequence[int]) -> list[int]:
        return self._blocks_of(word for vector in self._cpp.vectors(words, full=True) for word in vector)

    def _blocks_of(self, words: Iterable[int]) -> list[int]:
        tensors = (word for word in set(words) if self._cpp.role(word) is Role.TENSOR)
        return [block for tensor in tensors for block in self._arrays.among(self._cpp.data(tensor))]

    def _in_context(self, words: Sequence[int]) -> list[int]:
        """What a custom or compiled function saved, or set, on its `ctx`."""
        heap = self._arrays.heap
        kinds = ((word, heap.kind(word)) for word in words)
        found = [(word, kind) for word, kind in kinds if kind and kind.is_a("torch._C._FunctionBase")][:1]
        blocks = []
        for context, kind in found:
            blocks += self._in_vectors(self._memory.words(context, min(kind.size, _UNKNOWN_SIZE) // 8))
        links = Links(heap, _MOST_CONTEXT)
        for address, kind in islice(found, _MOST_CONTEXT):
            if kind.form is Form.TENSOR:
                blocks += self._arrays.inspect(address, kind)[0]
                continue
            for link in links.of(address, kind, SILENT):
                inner = heap.kind(link.target)
                if inner and inner.form in (Form.TENSOR, Form.DICT, Form.LIST, Form.TUPLE):
                    found.append((link.target, inner))
        return blocks
