"""Runs the user's own searcher."""

from .server import main

__all__ = ["main"]
