"""Forensic replay for AI agents. The supported interface is the `agentrr` command."""

__version__ = "0.1.0"
__all__ = ["__version__"]
