"""Reads what a sweep has stored."""
