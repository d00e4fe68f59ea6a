"""The workload as a script that knows nothing of hpsweep."""

import argparse

import workload

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("epochs", "layer_1", "layer_2", "batch_size"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    options = parser.parse_args()
    for loss in workload.losses(vars(options), workload.load(), options.epochs):
        print(f"validation loss {loss}")
