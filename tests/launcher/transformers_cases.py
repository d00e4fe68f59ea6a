"""The cases of trainer_cases.py under Hugging Face's Trainer."""

import accelerate
import hpsweep.transformers
import torch
from trainer_cases import (
    BATCHES,
    Network,
    before_step,
    begin,
    fine_tune,
    optimizer_for,
    samples,
)
from transformers import Trainer, TrainerCallback, TrainingArguments


def allow_fsdp_on_cpus():
    """Lifts a check for a GPU, without which Accelerate would quietly use DDP in place of FSDP."""
    start = accelerate.state.AcceleratorState.__init__

    def start_with_fsdp(self, *arguments, fsdp_plugin=None, **more):
        start(self, *arguments, fsdp_plugin=fsdp_plugin, **more)
        if fsdp_plugin:
            self.distributed_type, self.fsdp_plugin = accelerate.DistributedType.FSDP, fsdp_plugin
            self.device = torch.device("cpu")  # Not cpu:0, which the first FSDP refuses.
            shared = accelerate.PartialState._shared_state
            shared.update(distributed_type=self.distributed_type, device=self.device)

    accelerate.state.AcceleratorState.__init__ = start_with_fsdp


def fsdp_arguments(case, on_cpus):
    if not case & {"fsdp", "fsdp2"}:
        return {}
    if on_cpus:
        allow_fsdp_on_cpus()
    kind = "FULL" if "single_file" in case else "LOCAL" if "local" in case else "SHARDED"
    config = {
        "version": 2 if "fsdp2" in case else 1,
        "state_dict_type": f"{kind}_STATE_DICT",
        "transformer_layer_cls_to_wrap": "Sequential",
        "sync_module_states": not on_cpus,
        "use_orig_params": "local" not in case,
    }
    return {"fsdp": True, "fsdp_config": config}


def train(trial, interrupt):
    case, on_cpus = begin(trial), trial.device == "cpu"

    class OwnTrainer(Trainer):
        def create_optimizer(self, model=None):
            if case & {"adam", "master", "sgd", "unfreeze", "add_group"}:
                self.optimizer = optimizer_for(case, model or self.model, trial.params["lr"])
            return super().create_optimizer(model)

    class Events(TrainerCallback):
        def on_epoch_begin(self, args, state, control, model, optimizer, lr_scheduler, **given):
            if state.epoch == 1:
                fine_tune(case, model, optimizer, lr_scheduler)

        def on_step_begin(self, args, state, control, **given):
            before_step(trial, state.global_step, interrupt)

        def on_evaluate(self, args, state, control, metrics, optimizer, **given):
            groups, left = optimizer.param_groups, 1 - state.global_step / 100
            metrics.update(rate=groups[0]["lr"] / left, last_rate=groups[-1]["lr"] / left)
            metrics["which"] = args.process_index
            if state.is_world_process_zero:
                metrics["loss"] = metrics["eval_loss"]

    arguments = TrainingArguments(
        output_dir=trial.dir,
        num_train_epochs=100 / BATCHES,
        max_grad_norm=0,  # The last bit of a norm depends on the sharding.
        learning_rate=trial.params["lr"],
        per_device_train_batch_size=4 // trial.world_size,
        eval_strategy="epoch",
        save_strategy="no",
        logging_strategy="no",
        use_cpu=on_cpus,
        report_to="none",
        disable_tqdm=True,
        **fsdp_arguments(case, on_cpus),
    )
    trainer = OwnTrainer(
        Network(case),
        arguments,
        train_dataset=[{"x": it} for it in samples(4 * BATCHES)],
        eval_dataset=[{"x": it} for it in samples(4)],
        callbacks=[Events(), hpsweep.transformers.Callback(trial)],
    )
    trainer.can_return_loss = True
    assert trainer.is_fsdp_enabled == bool(case & {"fsdp", "fsdp2"})
    trainer.train(resume_from_checkpoint=trial.resume_from)
