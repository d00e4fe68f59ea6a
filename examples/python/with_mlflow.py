"""A trial that also logs to MLflow, into files in the sweep's directory."""

import fashion
import hpsweep
import mlflow
import torch


def train(trial: hpsweep.Trial) -> None:
    params = trial.params
    training, validation = fashion.split(params["samples"])
    model = fashion.network(params["width"]).to(trial.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=params["lr"])

    mlflow.set_tracking_uri(trial.dir.parents[1] / "mlruns")
    tracking = {"run_id": None}  # In the checkpoint, so that a resumed trial adds to its run.
    epochs = trial.epochs(model=model, optimizer=optimizer, tracking=tracking)
    with mlflow.start_run(tracking["run_id"], run_name=f"trial {trial.id}") as run:
        tracking["run_id"] = run.info.run_id
        mlflow.log_params(params)
        for epoch in epochs:
            fashion.train_epoch(model, optimizer, training, 128, trial.device)
            loss, _ = fashion.validate(model, validation, trial.device)
            mlflow.log_metric("val_loss", loss.item(), step=epoch)
            trial.report(val_loss=loss)
