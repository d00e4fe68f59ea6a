"""Imports once, and forks each run's process from the result."""
