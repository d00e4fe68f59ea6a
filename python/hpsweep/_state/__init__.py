"""Turns a trial's objects into the arrays of a checkpoint, and back."""
