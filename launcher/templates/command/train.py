"""A toy trial that minimizes weight**2. Replace it with your own program, in any language."""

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
    print(f"hpsweep: val_loss={weight**2}")  # hpsweep reads the metric from this line.
