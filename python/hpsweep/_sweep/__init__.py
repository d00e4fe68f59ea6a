"""Starts and follows sweeps from Python. The program hpsweep does all the work."""
