"""Typed columns -> the pipeline that encodes them, and tables -> the network's numbers and back."""

from nnspec.features.encodings import ENCODINGS

__all__ = ["ENCODINGS"]
