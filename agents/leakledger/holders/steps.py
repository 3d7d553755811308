"""The steps of which a chain of references is made."""

from enum import IntEnum, auto
from typing import NamedTuple


class How(IntEnum):
    MODULE = auto()
    LOCAL = auto()
    CAPTURED = auto()
    DEFAULT = auto()
    ATTRIBUTE = auto()
    ITEM = auto()
    VALUE = auto()
    KEY = auto()
    FIELD = auto()  # of a native object, and known only by the type that it leads to
    # These are not written. The last five say how the dict or tuple that they lead to is read.
    SILENT = auto()
    NAMESPACE = auto()
    NAMESPACES = auto()
    CLOSURE = auto()
    DEFAULTS = auto()
    KEYWORD_DEFAULTS = auto()


class Step(NamedTuple):
    how: How
    name: str | int = 0  # text, or the address of a str
    detail: int = 0  # what may differ between like chains: the address of a key, a frame or code


class Link(NamedTuple):
    target: int
    step: Step
    weight: float = 1  # how many of its container's items this one stands for


SILENT, NAMESPACE, ITEM, KEY = Step(How.SILENT), Step(How.NAMESPACE), Step(How.ITEM), Step(How.KEY)
