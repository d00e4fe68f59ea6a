"""Lightning's checkpoints: one file, or under its sharded strategies a folder."""

from __future__ import annotations

import importlib
import pickle
from pathlib import Path
from typing import Any

from .._client.trial import Trial
from .callbacks import Wrappers


def write(trainer: Any, path: Path) -> None:
    """Collective. It returns when the checkpoint is whole, even if a plugin writes on a thread."""
    trainer.save_checkpoint(str(path))
    plugin = trainer.strategy.checkpoint_io
    while plugin is not None:
        plugin.teardown()  # As after each fit() or test(), so the plugin can be used again.
        plugin = getattr(plugin, "checkpoint_io", None)


def can_be_cut_anew(path: Path) -> bool:
    """A folder that torch.distributed.checkpoint did not write, as DeepSpeed's, cannot."""
    return not path.is_dir() or (path / ".metadata").exists()


def read_callback_state(path: Path, key: str) -> dict[str, Any]:
    """A sharded strategy loads the optimizers before it hands the callbacks their state."""
    file = path / "meta.pt" if path.is_dir() else path
    if not file.exists():
        return {}
    load = importlib.import_module("torch").load
    checkpoint = load(file, map_location="cpu", mmap=True, weights_only=False)
    return dict(checkpoint["callbacks"].get(key, {}))


def _can_be_pickled(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PickleError, AttributeError, RuntimeError, TypeError):
        return False
    return True


def allow_trial_as_hyperparameter(trial: Trial, trainer: Any, module: Any) -> None:
    """save_hyperparameters() takes every argument, and a trial cannot go into a checkpoint.

    Lightning would take it from the module that uses it, and fail to save a data module's.
    """

    def without_trial(dump: Any, *arguments: Any, **more: Any) -> Any:
        checkpoint = dump(*arguments, **more)
        for key in ("hyper_parameters", "datamodule_hyper_parameters"):
            if type(checkpoint.get(key)) is dict:
                checkpoint[key] = {k: v for k, v in checkpoint[key].items() if _can_be_pickled(v)}
        return checkpoint

    for name, value in module.hparams_initial.items():
        if value is trial:
            module.hparams[name] = trial
    Wrappers().wrap(trainer._checkpoint_connector, "dump_checkpoint", without_trial)
