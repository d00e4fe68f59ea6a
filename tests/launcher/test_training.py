"""The shipped models on Fashion-MNIST, checked from Python."""

import gzip
import json
import signal

import h5py
import numpy as np
import pytest
from support import ROOT, choice


def write_mlp(sweep, fashion, epochs, limit_batches, ranks=1, validation=1001, **params):
    return sweep.write(
        sweep={"metric": "val_loss", "epochs": epochs},
        trial={"plugin": "mlp", "ranks": ranks},
        data={"path": fashion, "validation": validation, "limit_batches": limit_batches},
        params={"layer_1": 32, "layer_2": 64, **params},
    )


def arrays(sweep, group="/"):
    found = {}
    with h5py.File(sweep.directory / sweep.best()["checkpoint"]) as file:
        file[group].visititems(
            lambda key, item: (
                found.update({key: item[()]}) if isinstance(item, h5py.Dataset) else None
            )
        )
    return found


# With a batch of 2, one of three ranks gets nothing.
@pytest.mark.parametrize("batch_size", [50, 2])
def test_1_2_and_3_ranks_reach_the_same_weights(sweep, fashion, batch_size):
    results = []
    for ranks in (1, 2, 3):
        write_mlp(
            sweep,
            fashion,
            2,
            10,
            ranks,
            validation=19,
            batch_size=batch_size,
            optimizer="sgd",
            lr=0.05,
            momentum=0.9,
        )
        sweep.run("--fresh", ranks=ranks)
        results.append((arrays(sweep, "model"), sweep.best()["metrics"]))
    assert sweep.metrics("train_loss")[0] != sweep.metrics("train_loss")[1]
    for weights, metrics in results[1:]:
        assert metrics == pytest.approx(results[0][1], rel=1e-4)
        assert len(weights) == 6
        for key, values in weights.items():
            np.testing.assert_allclose(values, results[0][0][key], atol=1e-5)


def test_an_interrupted_trial_ends_with_the_same_bits(sweep, fashion):
    write_mlp(sweep, fashion, 12, 60, ranks=2, dropout=0.2).run(ranks=2)
    quiet, losses = arrays(sweep), sweep.metrics("val_loss")
    sweep.directory.rename(sweep.folder / "quiet")

    run = sweep.start(ranks=2)
    sweep.await_records("reported")
    run.signal_ranks(signal.SIGUSR1)
    run.wait(75)
    run = sweep.start("--set", "checkpoint.interval=0", ranks=2)
    sweep.await_records("saved", 2)
    run.kill()
    assert sweep.status()["state"] == "dead"
    sweep.run(ranks=2)
    assert sweep.metrics("val_loss") == losses
    assert {key: value.tobytes() for key, value in arrays(sweep).items()} == {
        key: value.tobytes() for key, value in quiet.items()
    }
    assert {"optimizer/state/0/exp_avg", "random/torch"} < set(quiet)


def test_pytorch_loads_the_best_checkpoint_and_it_scores_on_the_test_images(sweep, fashion):
    import torch

    write_mlp(sweep, fashion, 2, None, validation="test", lr=choice(1e-5, 3e-3)).run(ranks=2)
    best = sweep.best()
    with h5py.File(sweep.directory / best["checkpoint"]) as file:
        params = json.loads(file.attrs["params"])
    assert params["lr"] == 3e-3
    sizes = [784, params["layer_1"], params["layer_2"], 10]
    model = torch.nn.ModuleDict(
        {f"layer_{i + 1}": torch.nn.Linear(*sizes[i : i + 2]) for i in range(3)}
    )
    model.load_state_dict(
        {key: torch.tensor(value) for key, value in arrays(sweep, "model").items()}
    )

    def read(name, offset):
        data = gzip.decompress((fashion / name).read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=offset))

    images = read("t10k-images-idx3-ubyte.gz", 16).view(-1, 784) / 255
    scores = model.layer_3(model.layer_2(model.layer_1(images).relu()).relu())
    accuracy = (scores.argmax(1) == read("t10k-labels-idx1-ubyte.gz", 8)).double().mean().item()
    assert accuracy > 0.8
    assert accuracy == pytest.approx(best["metrics"]["val_accuracy"], abs=3e-4)


def test_the_demo_runs_cut_down(sweep, fashion):
    cuts = [
        "sweep.trials=4",
        "sweep.epochs=2",
        "data.limit_batches=5",
        f"sweep.directory={sweep.directory}",
    ]
    run = sweep.command(
        ROOT / "examples" / "fashion.toml", *(f"--set={cut}" for cut in cuts), ranks=2
    )
    assert "Best parameters" in run.out
    assert "no trial has read" not in run.err


def test_a_model_without_data_is_refused(sweep, fashion):
    assert "add [data]" in sweep.write(trial={"plugin": "mlp"}).run(status=2).err
