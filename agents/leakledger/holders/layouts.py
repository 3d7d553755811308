"""Where CPython keeps things, on x86-64 with the GIL. A test holds this against each version's headers."""

from dataclasses import dataclass, replace

OBJECT_TYPE, OBJECT_LENGTH, OBJECT_BODY = 8, 16, 16
TYPE_NAME, TYPE_SIZE, TYPE_FLAGS, TYPE_WEAK_LIST = 24, 32, 168, 208
TYPE_MEMBERS, TYPE_BASE, TYPE_DICT, TYPE_DICT_OFFSET = 240, 256, 264, 288
HEAP_TYPE, HAS_GC, IS_STR = 1 << 9, 1 << 14, 1 << 28
MEMBER_SIZE, MEMBER_OBJECT, MEMBER_SLOT = 40, 6, 16
LIST_ITEMS = 24
SET_MASK, SET_TABLE = 32, 40
DICT_USED, DICT_KEYS, DICT_VALUES = 16, 32, 40
MANAGED_DICT = -24
BYTES_DATA, STR_STATE, INT_DIGITS, CELL_VALUE, MODULE_DICT = 32, 32, 24, 16, 16
FUNCTION_CODE, FUNCTION_DEFAULTS, FUNCTION_KEYWORD_DEFAULTS = 48, 56, 64
FUNCTION_CLOSURE, FUNCTION_MODULE = 72, 104
THREAD_NEXT = 8
EXECUTING, OWNED_BY_FRAME_OBJECT = 0, 2
GENERATIONS, GENERATION_SIZE, GC_HEAD_SIZE, GC_PREVIOUS = 3, 24, 16, 8

# No header has these. A deque's block is a link to the left, the items, and a link to the right.
DEQUE_BLOCK, DEQUE_INDEX, DEQUE_BLOCK_ITEMS = 24, 40, 64


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What differs between versions. A zero means that the version has no such thing, where that can be."""

    minor: int

    interpreter_threads: int
    interpreter_generations: int
    thread_frame: int
    c_frame_current: int | None = None  # set where `thread_frame` leads to a C frame first

    tuple_items: int = 24
    ascii_data: int = 48
    unicode_data: int = 72
    int_length_shift: int = 0

    keys_count: int
    keys_indices: int
    keys_index_bytes: int = 0
    keys_kind: int = 0
    values_items: int = 0
    values_valid: int = 0
    type_shared_keys: int = 0
    managed_dict_flag: int = 0
    managed_values: int = 0
    inline_values_flag: int = 0

    code_arguments: int
    code_first_line: int
    code_file: int
    code_name: int
    code_lines: int
    code_variables: int
    code_cells: int = 0
    code_free: int = 0
    code_instructions: int = 0

    frame_code: int
    frame_function: int | None = None
    frame_previous: int
    frame_globals: int
    frame_instruction: int
    frame_top: int
    frame_locals: int
    frame_state: int  # from 3.11, the frame's owner
    frame_object_back: int
    frame_object_frame: int = 0
    generator_frame: int
    generator_state: int = 0


_3_10 = Layout(
    minor=10,
    interpreter_threads=8,
    interpreter_generations=640,
    thread_frame=24,
    keys_count=32,
    keys_indices=40,
    code_arguments=16,
    code_first_line=40,
    code_file=104,
    code_name=112,
    code_lines=120,
    code_variables=72,
    code_cells=88,
    code_free=80,
    frame_code=32,
    frame_previous=24,
    frame_globals=48,
    frame_instruction=96,
    frame_top=80,
    frame_locals=352,
    frame_state=108,
    frame_object_back=24,
    generator_frame=16,
)
_3_11 = Layout(
    minor=11,
    interpreter_threads=16,
    interpreter_generations=672,
    thread_frame=56,
    c_frame_current=8,
    keys_count=24,
    keys_indices=32,
    keys_index_bytes=9,
    keys_kind=10,
    type_shared_keys=872,
    managed_dict_flag=1 << 4,
    managed_values=-32,
    code_arguments=56,
    code_first_line=72,
    code_file=112,
    code_name=120,
    code_lines=136,
    code_variables=96,
    code_instructions=184,
    frame_code=32,
    frame_function=0,
    frame_previous=48,
    frame_globals=8,
    frame_instruction=56,
    frame_top=64,
    frame_locals=72,
    frame_state=69,
    frame_object_back=16,
    frame_object_frame=24,
    generator_frame=80,
    generator_state=75,
)
_3_12 = replace(
    _3_11,
    minor=12,
    interpreter_threads=72,
    interpreter_generations=136,
    c_frame_current=0,
    ascii_data=40,
    unicode_data=56,
    int_length_shift=3,
    type_shared_keys=880,
    managed_values=0,
    code_arguments=52,
    code_first_line=68,
    code_instructions=192,
    frame_code=0,
    frame_function=16,
    frame_previous=8,
    frame_globals=24,
    frame_state=70,
    generator_frame=72,
    generator_state=67,
)
_3_13 = replace(
    _3_12,
    minor=13,
    interpreter_threads=7344,
    interpreter_generations=7424,
    thread_frame=72,
    c_frame_current=None,
    values_items=8,
    values_valid=3,
    inline_values_flag=1 << 2,
    code_instructions=200,
)
_3_14 = replace(
    _3_13,
    minor=14,
    interpreter_generations=7432,
    tuple_items=32,
    code_instructions=208,
    frame_locals=80,
    frame_state=74,
)

LAYOUTS = {(3, layout.minor): layout for layout in (_3_10, _3_11, _3_12, _3_13, _3_14)}
