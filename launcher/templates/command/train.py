"""Descends a parabola. Any program will do in its place, in any language."""

import argparse

parser = argparse.ArgumentParser(description=__doc__)
for name, kind in {"lr": float, "momentum": float, "steps": int, "epochs": int}.items():
    parser.add_argument(f"--{name}", type=kind, required=True)
options = parser.parse_args()

weight, velocity = 3.0, 0.0
for _ in range(options.epochs):
    for _ in range(options.steps):
        velocity = options.momentum * velocity - options.lr * weight
        weight += velocity
    print(f"hpsweep: val_loss={weight**2}")  # This line is the report.
