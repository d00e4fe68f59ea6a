"""A PyTorch training function. `python plain.py` runs it once, without the launcher."""

import fashion
import hpsweep.torch
import torch


def train(trial: hpsweep.Trial) -> None:
    params = trial.params
    training, validation = fashion.split(params["samples"])
    model = fashion.network(params["width"]).to(trial.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=params["lr"])
    decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    step = hpsweep.torch.graphed(fashion.training_step(model, optimizer), optimizer)

    for _ in trial.epochs(model=model, optimizer=optimizer, decay=decay):
        fashion.train_epoch(model, optimizer, training, 128, trial.device, step)
        decay.step()
        loss, accuracy = fashion.validate(model, validation, trial.device)
        trial.report(val_loss=loss, val_accuracy=accuracy)


if __name__ == "__main__":
    train(hpsweep.Trial(params={"samples": 55_000, "width": 64, "lr": 1e-3}, epochs=2))
