"""A script for `accelerate launch`. It saves when hpsweep asks, and resumes by itself."""

import argparse
import os
from pathlib import Path

import fashion
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, set_seed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in {"lr": float, "width": int, "samples": int, "epochs": int}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    options = parser.parse_args()

    accelerator = Accelerator()
    rank, size = accelerator.process_index, accelerator.num_processes
    set_seed(int(os.environ.get("HPSWEEP_SEED", "0")))
    (images, labels), validation = fashion.split(options.samples)
    mine = slice(rank, len(labels) - len(labels) % size, size)
    network = fashion.network(options.width)
    optimizer = torch.optim.Adam(network.parameters(), lr=options.lr)
    model, optimizer = accelerator.prepare(network, optimizer)

    done = 0
    if path := os.environ.get("HPSWEEP_RESUME_FROM"):
        accelerator.load_state(path)
        done = int(Path(path).name.removeprefix("epoch-"))

    for epoch in range(done + 1, options.epochs + 1):
        training = (images[mine], labels[mine])
        fashion.train_epoch(model, optimizer, training, 128 // size, accelerator.device)
        loss, accuracy = fashion.validate(network, validation, accelerator.device)
        # All processes save together, so they go by what the first one sees.
        asked = os.path.exists(os.environ.get("HPSWEEP_CHECKPOINT_FLAG", ""))
        saved = None
        if broadcast_object_list([asked])[0]:
            saved = accelerator.save_state(f"{os.environ['HPSWEEP_TRIAL_DIR']}/epoch-{epoch}")
            accelerator.wait_for_everyone()
        accelerator.print(
            f"hpsweep: {epoch=} val_loss={loss} val_accuracy={accuracy} checkpoint={saved}"
        )
    accelerator.end_training()


if __name__ == "__main__":
    main()
