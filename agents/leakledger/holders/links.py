"""The references that one object holds."""

from collections.abc import Iterator, Sequence

from leakledger.holders import frames, layouts
from leakledger.holders.heap import Entries, Heap
from leakledger.holders.kinds import Form, Kind
from leakledger.holders.memory import Torn
from leakledger.holders.sampling import sample
from leakledger.holders.steps import ITEM, KEY, NAMESPACE, SILENT, How, Link, Step

_MOST_NAMES, _MOST_FIELDS = 8192, 128
_SEQUENCES = (Form.LIST, Form.TUPLE, Form.SET, Form.DEQUE)
_WITH_FIELDS = (Form.OTHER, Form.TENSOR, Form.THREAD_LOCAL)
_CACHE_ENTRY = "functools._lru_list_elem"
# By the types at its two ends, a field that its owner does not name. None is any type.
_FIELDS: dict[tuple[str | None, str | None], Step] = {
    ("functools._lru_cache_wrapper", "dict"): Step(How.FIELD, "lru_cache"),
    (_CACHE_ENTRY, None): SILENT,
    ("traceback", None): SILENT,
    ("mappingproxy", None): SILENT,
    ("builtin_function_or_method", None): Step(How.ATTRIBUTE, "__self__"),
    ("_thread._local", "dict"): Step(How.NAMESPACES),
    (None, "traceback"): Step(How.ATTRIBUTE, "__traceback__"),
    (None, "coroutine"): SILENT,
}


class Links:
    """Gives up to about `breadth` items of a container, or else only the one that is `wanted`."""

    def __init__(self, heap: Heap, breadth: int, wanted: int = 0) -> None:
        self._heap = heap
        self._memory = heap.memory
        self._breadth = breadth
        self._wanted = wanted

    def of(self, address: int, kind: Kind, via: Step) -> list[Link]:
        """`via` is the step that led to the object. What was read before a tear is kept."""
        links: list[Link] = []
        try:
            links.extend(self._attributes(address, kind))
            links.extend(self._contents(address, kind, via))
        except Torn:
            pass
        return links

    def of_frame(self, frame: int, *, suspended: bool = False) -> Iterator[Link]:
        for name, value in frames.variables(self._heap, frame, suspended=suspended):
            yield Link(value, Step(How.LOCAL, name, frame))
        if (offset := self._heap.layout.frame_function) is not None:
            yield Link(self._memory.word(frame + offset), Step(How.LOCAL, 0, frame))

    def _contents(self, address: int, kind: Kind, via: Step) -> Iterator[Link]:
        form = kind.form
        if form is Form.DICT:
            yield from self._dict(self._heap.entries(address), via)
        elif form is Form.TUPLE and via.how in (How.CLOSURE, How.DEFAULTS):
            yield from self._named_items(self._heap.items(address, form), via)
        elif form in _SEQUENCES:
            items = self._heap.items(address, form)
            yield from (Link(items[index], ITEM, weight) for index, weight in self._chosen(items))
        elif form in _WITH_FIELDS:
            yield from self._fields(address, kind)
        elif form is Form.CELL:
            yield Link(self._memory.word(address + layouts.CELL_VALUE), SILENT)
        elif form is Form.FUNCTION:
            yield from self._function(address)
        elif form is Form.GENERATOR:
            yield from self._generator(address)
        elif form is Form.FRAME:
            yield from self._frame_object(address)

    def _chosen(self, slots: Sequence[int]) -> list[tuple[int, float]]:
        if self._wanted:
            return [(slots.index(self._wanted), 1)] if self._wanted in slots else []
        return sample(slots, self._breadth)

    def _attributes(self, address: int, kind: Kind) -> Iterator[Link]:
        if kind.dict_offset or kind.flags & self._heap.layout.managed_dict_flag:
            found = self._heap.attributes(address, kind)
            if not isinstance(found, int):
                yield from _named(found, How.ATTRIBUTE)
            elif found:
                yield Link(found, NAMESPACE)
        if kind.form in (Form.CLASS, Form.FUNCTION, Form.TUPLE, Form.FRAME, Form.GENERATOR):
            return
        for offset, name in kind.members.items():
            if offset != kind.dict_offset:
                step = SILENT if kind.name == "traceback" else Step(How.ATTRIBUTE, name)
                yield Link(self._memory.word(address + offset), step)

    def _dict(self, entries: Entries, via: Step) -> Iterator[Link]:
        keys, values = entries
        if via.how in (How.NAMESPACE, How.MODULE):
            yield from _named(entries, How.ATTRIBUTE)
        elif via.how is How.KEYWORD_DEFAULTS:
            yield from _named(entries, How.DEFAULT)
        elif via.how is How.NAMESPACES:
            yield from (Link(values[index], NAMESPACE, weight) for index, weight in self._chosen(values))
        else:
            for index, weight in self._chosen(values):
                yield Link(values[index], Step(How.VALUE, 0, keys[index]), weight)
            yield from (
                Link(keys[index], KEY, weight) for index, weight in self._chosen(keys) if values[index]
            )

    def _function(self, address: int) -> Iterator[Link]:
        code = self._memory.word(address + layouts.FUNCTION_CODE)
        for offset, how in (
            (layouts.FUNCTION_CLOSURE, How.CLOSURE),
            (layouts.FUNCTION_DEFAULTS, How.DEFAULTS),
            (layouts.FUNCTION_KEYWORD_DEFAULTS, How.KEYWORD_DEFAULTS),
        ):
            if target := self._memory.word(address + offset):
                yield Link(target, Step(how, 0, code))

    def _named_items(self, items: Sequence[int], via: Step) -> Iterator[Link]:
        names, how = frames.variable_names(self._heap, via.detail), How.CAPTURED
        if via.how is How.DEFAULTS:
            arguments = self._memory.number(via.detail + self._heap.layout.code_arguments, 4)
            names, how = names[:arguments], How.DEFAULT
        return _named((names[::-1], items[::-1]), how)

    def _generator(self, address: int) -> Iterator[Link]:
        layout = self._heap.layout
        frame = address + layout.generator_frame
        if not layout.generator_state:
            yield Link(self._memory.word(frame), SILENT)
        elif self._memory.number(address + layout.generator_state, 1) < layouts.EXECUTING:
            yield from self.of_frame(frame, suspended=True)

    def _frame_object(self, address: int) -> Iterator[Link]:
        """A frame that is running is its thread's, and is a root."""
        layout = self._heap.layout
        if layout.frame_object_frame:
            frame = self._memory.word(address + layout.frame_object_frame)
            if self._memory.number(frame + layout.frame_state, 1) != layouts.OWNED_BY_FRAME_OBJECT:
                return
            yield from self.of_frame(frame, suspended=True)
        else:
            state = self._memory.number(address + layout.frame_state, 1)
            if state == layouts.EXECUTING:
                return
            yield from self.of_frame(address, suspended=state < layouts.EXECUTING)
        yield Link(self._memory.word(address + layout.frame_object_back), SILENT)

    def _fields(self, address: int, kind: Kind) -> Iterator[Link]:
        """Any word of a native object that points at a live object is taken for a reference."""
        count = min((kind.size - layouts.OBJECT_BODY) // 8, _MOST_FIELDS)
        owner = "_thread._local" if kind.form is Form.THREAD_LOCAL else kind.name
        for index, word in enumerate(self._memory.words(address + layouts.OBJECT_BODY, count)):
            offset = layouts.OBJECT_BODY + 8 * index
            if not word or offset in kind.members or offset in (kind.dict_offset, kind.weak_list):
                continue
            target = self._heap.kind(word)
            if not target or target.form in (Form.LEAF, Form.CLASS):
                continue
            if target.name == _CACHE_ENTRY or (owner == _CACHE_ENTRY and index < 2):
                continue  # the cache's ring is borrowed, and its dict has every entry
            known = _FIELDS.get((owner, target.name)) or _FIELDS.get((owner, None))
            step = known or _FIELDS.get((None, target.name))
            yield Link(word, step or Step(How.FIELD, target.name.rpartition(".")[2]))


def _named(entries: Entries, how: How) -> Iterator[Link]:
    for name, value in zip(entries[0][:_MOST_NAMES], entries[1], strict=False):
        if value:
            yield Link(value, Step(how, name))
