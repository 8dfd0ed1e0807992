"""Seals are in `agentrr.bundle.seals`, since every read checks them."""

from agentrr.bundle.seals import read_signatures

__all__ = ["read_signatures"]
