"""Hugging Face's Trainer as a trial, on any number of ranks.

A small GPT-2 learns to spell Python's own manual, so nothing has to be downloaded.
"""

from __future__ import annotations

from pydoc_data.topics import topics

import hpsweep
import transformers

TEXT = "".join(topics.values()).encode("ascii", errors="ignore")
LENGTH = 32


def samples(first: int, count: int) -> list[dict[str, list[int]]]:
    pieces = [list(TEXT[i * LENGTH : (i + 1) * LENGTH]) for i in range(first, first + count)]
    return [{"input_ids": piece, "labels": piece} for piece in pieces]


def train(trial: hpsweep.Trial) -> None:
    config = transformers.GPT2Config(
        vocab_size=128,
        n_positions=LENGTH,
        n_embd=trial.params["width"],
        n_layer=1,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    arguments = transformers.TrainingArguments(
        output_dir=trial.dir,
        num_train_epochs=trial.max_epochs,
        learning_rate=trial.params["lr"],
        per_device_train_batch_size=32 // trial.world_size,
        eval_strategy="epoch",
        logging_strategy="epoch",
        save_strategy="no",  # The callback saves when hpsweep needs a checkpoint.
        seed=trial.seed,
        use_cpu=trial.device == "cpu",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        arguments,
        train_dataset=samples(64, trial.params["samples"]),
        eval_dataset=samples(0, 64),
        callbacks=[hpsweep.transformers.Callback(trial)],
    )
    trainer.train(resume_from_checkpoint=trial.resume_from)
