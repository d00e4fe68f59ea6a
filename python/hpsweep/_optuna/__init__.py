"""Runs Optuna scripts and objectives as sweeps, and gives sweeps back as studies."""
