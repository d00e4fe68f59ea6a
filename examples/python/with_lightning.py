"""A Lightning module as a trial, on any number of ranks."""

from __future__ import annotations

import fashion
import hpsweep
import lightning
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, width: int, lr: float) -> None:
        super().__init__()
        self.network, self.lr = fashion.network(width), lr

    def training_step(self, batch: fashion.Batch) -> torch.Tensor:
        return cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch: fashion.Batch) -> None:
        scores, labels = self.network(batch[0]), batch[1]
        self.log("val_loss", cross_entropy(scores, labels), sync_dist=True)
        self.log("val_accuracy", (scores.argmax(1) == labels).float().mean(), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.lr)


def train(trial: hpsweep.Trial) -> None:
    training, validation = fashion.split(trial.params["samples"])
    trainer = lightning.Trainer(
        max_epochs=trial.max_epochs,
        devices=trial.local_world_size,
        num_nodes=trial.num_nodes,
        strategy="ddp" if trial.world_size > 1 else "auto",
        callbacks=[hpsweep.lightning.Callback(trial)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(
        Classifier(trial.params["width"], trial.params["lr"]),
        DataLoader(TensorDataset(*training), 128 // trial.world_size, shuffle=True),
        DataLoader(TensorDataset(*validation), 1000),
        ckpt_path=trial.resume_from,
    )
