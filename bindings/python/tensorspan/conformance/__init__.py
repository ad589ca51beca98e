"""The conformance suite for bridges, which `python -m tensorspan.conformance` runs."""

from .adapter import Adapter, Unsupported

__all__ = ["Adapter", "Unsupported"]
