"""The cases of trainer_cases.py under Lightning."""

import math
import time

import hpsweep.lightning
import lightning
import torch
from lightning.pytorch import callbacks, plugins, strategies
from torch.distributed import fsdp
from torch.distributed.tensor import parallel
from trainer_cases import (
    BATCHES,
    Network,
    before_step,
    begin,
    fine_tune,
    optimizer_for,
    samples,
)


class FSDPOnCPUs(strategies.FSDPStrategy):
    """Lifts two checks for a GPU: Lightning's, which goes by the class, and PyTorch's."""

    def _setup_model(self, model):
        options = {**self.kwargs, "sharding_strategy": self.sharding_strategy}
        return fsdp.FullyShardedDataParallel(model, device_id=self.root_device, **options)


class SlowDisk(plugins.TorchCheckpointIO):
    def save_checkpoint(self, *arguments, **more):
        time.sleep(0.2)
        super().save_checkpoint(*arguments, **more)


class Data(lightning.LightningDataModule):
    def __init__(self, trial):
        super().__init__()
        self.save_hyperparameters()

    def train_dataloader(self):
        ways = getattr(self.trainer.strategy, "distributed_sampler_kwargs", {"num_replicas": 1})
        size = 4 // ways["num_replicas"]
        return torch.utils.data.DataLoader(samples(4 * BATCHES), size, shuffle=True)

    def val_dataloader(self):
        return torch.utils.data.DataLoader(samples(4), 4)


class Module(lightning.LightningModule):
    def __init__(self, trial, case, interrupt):
        super().__init__()
        self.save_hyperparameters("trial")
        self.case, self.interrupt, self.network = case, interrupt, Network(case)

    @property
    def backbone(self):
        return self.network.backbone

    def configure_model(self):
        if "tensor" in self.case:
            plan = {"head.0": parallel.ColwiseParallel(), "head.2": parallel.RowwiseParallel()}
            parallel.parallelize_module(self.network, self.device_mesh["tensor_parallel"], plan)
        if "fsdp2" in self.case:
            for module in (self.network.head, self.network):
                fsdp.fully_shard(module, mesh=self.device_mesh["data_parallel"])

    def configure_optimizers(self):
        optimizer = optimizer_for(self.case, self.network, self.hparams.trial.params["lr"])
        if "finetuning" in self.case:
            return optimizer
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5**epoch)]

    def on_train_epoch_start(self):
        if self.current_epoch == 1:
            fine_tune(self.case, self.network, self.trainer.optimizers[0], self.lr_schedulers())

    def training_step(self, batch):
        before_step(self.hparams.trial, self.global_step, self.interrupt)
        return self.network(batch)["loss"]

    def validation_step(self, batch):
        loss, is_first = self.network(batch)["loss"], self.global_rank == 0
        if is_first or "first_only" not in self.case:
            self.log("loss", loss, rank_zero_only="first_only" in self.case)
        self.log_dict({"which": float(self.global_rank), "broken": 1.0 if is_first else math.nan})
        scheduler, groups = self.lr_schedulers(), self.trainer.optimizers[0].param_groups
        for name, group in (("rate", groups[0]), ("last_rate", groups[-1])):
            self.log(name, group["lr"] * 2 ** (scheduler.last_epoch if scheduler else 0))


def strategy_for(case, devices, on_cpus):
    if "fsdp" in case:
        kind = FSDPOnCPUs if on_cpus else strategies.FSDPStrategy
        state_dict_type = "full" if "single_file" in case else "sharded"
        return kind(state_dict_type=state_dict_type, auto_wrap_policy={torch.nn.Sequential})
    if case & {"fsdp2", "tensor"}:
        across = 2 if "tensor" in case else 1
        return strategies.ModelParallelStrategy(
            devices // across, across, "single_file" not in case
        )
    return "auto"


def train(trial, interrupt):
    case, on_cpus = begin(trial), trial.device == "cpu"
    devices = trial.params.get("devices", trial.world_size)
    others = {
        "ema": callbacks.EMAWeightAveraging(decay=0.8),
        "finetuning": callbacks.BackboneFinetuning(1, lambda _: 1.5),
    }
    trainer = lightning.Trainer(
        max_epochs=trial.max_epochs,
        accelerator="cpu" if on_cpus else "cuda",
        devices=devices // trial.num_nodes,
        num_nodes=trial.num_nodes,
        strategy=strategy_for(case, devices, on_cpus),
        plugins=plugins.AsyncCheckpointIO(SlowDisk()) if "async" in case else None,
        callbacks=[
            *(callback for name, callback in others.items() if name in case),
            hpsweep.lightning.Callback(trial),
        ],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Module(trial, case, interrupt), Data(trial), ckpt_path=trial.resume_from)
