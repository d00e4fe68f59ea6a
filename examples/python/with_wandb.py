"""A trial that also logs to Weights & Biases. `wandb sync` uploads its files afterwards."""

import fashion
import hpsweep
import torch
import wandb


def train(trial: hpsweep.Trial) -> None:
    params = trial.params
    training, validation = fashion.split(params["samples"])
    model = fashion.network(params["width"]).to(trial.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=params["lr"])

    run = wandb.init(name=f"trial {trial.id}", config=params, dir=trial.dir)
    try:
        for epoch in trial.epochs(model=model, optimizer=optimizer):
            fashion.train_epoch(model, optimizer, training, 128, trial.device)
            loss, _ = fashion.validate(model, validation, trial.device)
            run.log({"val_loss": loss.item()}, step=epoch)
            trial.report(val_loss=loss)
    finally:  # A `with` block would take a pause for a crash.
        run.finish()
