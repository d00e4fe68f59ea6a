"""A loop of Accelerate's with FSDP. hpsweep saves it, or with "save_state" Accelerate does."""

import accelerate
from trainer_cases import BATCHES, Network, before_step, begin, optimizer_for, samples
from transformers_cases import allow_fsdp_on_cpus


def train(trial, interrupt):
    case = begin(trial)
    allow_fsdp_on_cpus()
    version = 2 if "fsdp2" in case else 1
    plugin = accelerate.FullyShardedDataParallelPlugin(
        version, use_orig_params=version == 1 or None
    )
    accelerator = accelerate.Accelerator(cpu=True, fsdp_plugin=plugin)
    model = Network(case)
    model, optimizer = accelerator.prepare(model, optimizer_for(case, model, trial.params["lr"]))
    batches = samples(4 * BATCHES).view(BATCHES, trial.world_size, -1, 4)[:, trial.rank]

    def train_epoch(epoch):
        for step, batch in enumerate(batches, (epoch - 1) * BATCHES):
            before_step(trial, step, interrupt)
            loss = model(batch)["loss"]
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        return loss

    if "save_state" not in case:
        for epoch in trial.epochs(model=model, optimizer=optimizer):
            trial.report(loss=train_epoch(epoch))
        return
    done = 0
    if trial.resume_from:
        accelerator.load_state(trial.resume_from)
        done = int(trial.resume_from.name)
    for epoch in range(done + 1, trial.max_epochs + 1):
        loss, path = train_epoch(epoch), None
        if trial.should_checkpoint:
            path = accelerator.save_state(trial.dir / str(epoch))
        trial.report(loss=loss, checkpoint=path)
