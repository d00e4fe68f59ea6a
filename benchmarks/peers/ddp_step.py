"""torchrun ddp_step.py JOB: the seconds of a DistributedDataParallel step, after a warm-up."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

import torch
import torchvision
import workload
from torch import distributed, nn


def main(job: dict[str, Any]) -> None:
    distributed.init_process_group("gloo")
    torch.set_flush_denormal(True)
    x, y = (torch.as_tensor(array) for array in workload.load())
    model = workload.mlp(128, 256)
    if job["model"] == "resnet18":
        model, x = torchvision.models.resnet18(num_classes=10), x.view(-1, 1, 28, 28)
        model.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    parallel = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for _ in range(2):
        began = time.perf_counter()
        for batch in torch.randperm(len(y)).split(job["batch_size"] // 2)[: job["steps"]]:
            optimizer.zero_grad()
            nn.functional.cross_entropy(parallel(x[batch].float().div_(255)), y[batch]).backward()
            optimizer.step()
    if distributed.get_rank() == 0:
        print(json.dumps({"step": (time.perf_counter() - began) / job["steps"]}), flush=True)
    os._exit(0)  # Its teardown is not measured, and can hang.


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
