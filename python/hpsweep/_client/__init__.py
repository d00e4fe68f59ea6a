"""The process of a Python trial, and its link to the rank."""
