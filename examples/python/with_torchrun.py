"""A DDP script for torchrun. It saves when hpsweep asks, so an interruption costs no epoch."""

import argparse
import os
from pathlib import Path

import fashion
import torch
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in {"lr": float, "width": int, "samples": int, "epochs": int}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    options = parser.parse_args()

    device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu"
    torch.distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    seed = int(os.environ.get("HPSWEEP_SEED", "0"))
    torch.manual_seed(seed)
    (images, labels), validation = fashion.split(options.samples)
    mine = slice(rank, len(labels) - len(labels) % size, size)
    model = DistributedDataParallel(fashion.network(options.width).to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=options.lr)

    done = 0
    if path := os.environ.get("HPSWEEP_RESUME_FROM"):
        done, weights, moments = torch.load(path, map_location=device)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)

    for epoch in range(done + 1, options.epochs + 1):
        torch.manual_seed(seed + epoch)  # So that a resumed run shuffles as an unbroken one does.
        fashion.train_epoch(model, optimizer, (images[mine], labels[mine]), 128 // size, device)
        if rank > 0:
            continue  # One process reports, or each epoch would count several times.
        loss, accuracy = fashion.validate(model.module, validation, device)
        saved = None
        if os.path.exists(os.environ.get("HPSWEEP_CHECKPOINT_FLAG", "")):
            saved = Path(os.environ["HPSWEEP_TRIAL_DIR"], f"epoch-{epoch}.pt")
            torch.save((epoch, model.state_dict(), optimizer.state_dict()), saved)
        print(f"hpsweep: {epoch=} val_loss={loss} val_accuracy={accuracy} checkpoint={saved}")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
