"""Turns return addresses into frames: function, file and line. Nothing here uses the network."""

from leakledger.symbols.module import Module
from leakledger.symbols.symbolizer import Symbolizer

__all__ = ["Module", "Symbolizer"]
