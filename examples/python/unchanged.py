"""An ordinary script. It knows nothing of hpsweep, which reads the loss from what it prints."""

import argparse

import fashion
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--samples", type=int, default=55_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, validation = fashion.split(options.samples)
    model = fashion.network(options.width).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=options.lr)
    for epoch in range(options.epochs):
        fashion.train_epoch(model, optimizer, training, 128, device)
        loss, accuracy = fashion.validate(model, validation, device)
        print(f"Epoch {epoch}: Average loss: {loss:.4f}, Accuracy: {accuracy:.4f}")


if __name__ == "__main__":
    main()
