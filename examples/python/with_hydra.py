"""An ordinary Hydra application. hpsweep reads the loss from what it logs."""

import logging

import fashion
import hydra
import torch
from omegaconf import DictConfig


@hydra.main(".", "with_hydra", version_base=None)  # type: ignore[untyped-decorator]
def main(config: DictConfig) -> None:
    torch.manual_seed(config.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, validation = fashion.split(config.samples)
    model = fashion.network(config.model.width).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=config.lr)
    for _ in range(config.epochs):
        fashion.train_epoch(model, optimizer, training, 128, device)
        logging.info(
            "validation loss %f, accuracy %f", *fashion.validate(model, validation, device)
        )


if __name__ == "__main__":
    main()
