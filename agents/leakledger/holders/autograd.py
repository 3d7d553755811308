"""The blocks that an autograd graph keeps for its backward pass."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile

from leakledger.holders.arrays import Arrays
from leakledger.holders.cpp import NODES, Role
from leakledger.holders.kinds import Form
from leakledger.holders.links import Links
from leakledger.holders.memory import Torn, is_pointer
from leakledger.holders.sampling import spread
from leakledger.holders.steps import SILENT

_HEAD_WORDS, _UNKNOWN_SIZE, _FEWEST_BRANCHES, _MOST_CONTEXT = 18, 1024, 4, 64


class Graphs:
    """Looks into about `effort` nodes for each question, and counts up to eight times as many."""

    def __init__(self, arrays: Arrays, effort: int) -> None:
        self._arrays = arrays
        self._cpp = arrays.cpp
        self._memory = arrays.heap.memory
        self._effort = effort
        self._saved_by: dict[int, list[int]] = {}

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
        for node in islice(sums, 16 * self._effort):
            for following, table in self._next(node):
                if following not in seen:
                    seen.add(following)
                    (sums if table in tables else terms).append(following)
        return terms

    def _under(self, top: int, seen: set[int]) -> list[int]:
        nodes = [top]
        for node in islice(nodes, 8 * self._effort):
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
        if node not in self._saved_by:
            # make_shared puts two words before the object.
            size = self._memory.allocation_size(node)
            size = size or (self._memory.allocation_size(node - 16) or _UNKNOWN_SIZE) - 16
            words = self._memory.some_words(node, size // 8)[1:]
            words = list(takewhile(lambda word: not self._cpp.known_table(word), words))
            blocks = self._tensors_among(words)
            if self._cpp.role(node) is Role.PYTHON_NODE:
                with suppress(Torn):
                    blocks += self._in_context(words)
            self._saved_by[node] = blocks
        return self._saved_by[node]

    def _tensors_among(self, words: Sequence[int]) -> list[int]:
        pointers = set(filter(is_pointer, words))
        for vector in self._cpp.vectors(words, full=True):
            pointers.update(filter(is_pointer, vector))
        tensors = (pointer for pointer in pointers if self._cpp.role(pointer) is Role.TENSOR)
        return [block for tensor in tensors for block in self._arrays.among(self._cpp.data(tensor))]

    def _in_context(self, words: Sequence[int]) -> list[int]:
        """What a custom or compiled function saved, or set, on its `ctx`."""
        heap = self._arrays.heap
        kinds = ((word, heap.kind(word)) for word in words)
        found = [(word, kind) for word, kind in kinds if kind and kind.is_a("torch._C._FunctionBase")][:1]
        blocks = []
        for context, kind in found:
            blocks += self._tensors_among(self._memory.words(context, min(kind.size, _UNKNOWN_SIZE) // 8))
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
