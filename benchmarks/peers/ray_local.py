"""Starts Ray on this machine alone. Import it before Ray, which reads the variables at once."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

# Unless a cluster config names the provider, Ray asks the clouds' metadata servers where it runs,
# even with its usage statistics off. It looks for that config in the home directory.
HOME = tempfile.TemporaryDirectory(prefix="ray-home-")
Path(HOME.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
os.environ.update(
    HOME=HOME.name,
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On Linux too, this keeps Ray on the loopback address.
)


def start(slots: int, gpus_per_slot: float) -> None:
    import ray

    ray.init(
        "local",
        num_cpus=slots,
        num_gpus=round(slots * gpus_per_slot),
        resources={"TPU": 0},  # Ray would ask Google's metadata server about any TPU that it found.
        include_dashboard=False,
        log_to_driver=False,
    )
