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


def write_small(sweep, plugin, x, y, epochs=1, ranks=1, **params):
    """The test set is the first 40 samples."""
    with h5py.File(sweep.folder / "d.h5", "w") as file:
        file.update(x=x, y=y, x_test=x[:40], y_test=y[:40])
    return sweep.write(
        sweep={"metric": "val_loss", "epochs": epochs},
        trial={"plugin": plugin, "ranks": ranks},
        data={"format": "hdf5", "path": "d.h5", "validation": "test"},
        params=params,
    )


def stripes(count, *shape):
    """Noise, which the label makes brighter in one of three stretches."""
    y = np.arange(count) % 3
    x = np.random.default_rng(0).random((count, np.prod(shape)), dtype="f4") / 2
    x += np.arange(x.shape[1]) * 3 // x.shape[1] == y[:, None]
    return x.reshape(count, *shape), y


@pytest.mark.parametrize(
    ("plugin", "shape", "precision"),
    [
        ("cnn", (16, 16, 3), "fp32"),
        ("lstm", (6, 5), "fp32"),
        ("transformer", (1, 6, 6), "bf16"),
        ("mlp", (9,), "bf16"),
    ],
)
def test_each_model_takes_its_shape_from_the_data_and_learns(
    sweep, fashion, plugin, shape, precision
):
    write_small(
        sweep, plugin, *stripes(200, *shape), epochs=3, batch_size=16, lr=3e-3, precision=precision
    ).run()
    assert sweep.best()["metrics"]["val_accuracy"] > 0.9
    if plugin == "mlp":
        mixed = sweep.best()["score"]
        assert arrays(sweep)["model/layer_1.weight"].dtype == np.float32
        sweep.run("--fresh", "--set=params.precision=fp32")
        assert 0 < abs(sweep.best()["score"] - mixed) < 0.05


def test_torchvision_loads_resnet18_from_two_ranks_and_a_resume(sweep, fashion):
    import torch
    import torchvision

    # The last batch leaves one rank a single sample, and the other none.
    x, y = stripes(41, 3, 32, 32)
    write_small(sweep, "resnet18", x, y, epochs=3, ranks=2, batch_size=20, optimizer="sgd")
    run = sweep.start(ranks=2)
    sweep.await_records("reported")
    run.signal_ranks(signal.SIGUSR1)
    run.wait(75)
    sweep.run(ranks=2)
    model = torchvision.models.resnet18(num_classes=3).eval()
    model.load_state_dict(
        {key: torch.tensor(value) for key, value in arrays(sweep, "model").items()}
    )
    assert model.bn1.num_batches_tracked == 9
    # Each rank validated half of these, so this holds only if their buffers agreed.
    loss = torch.nn.functional.cross_entropy(model(torch.tensor(x[:40])), torch.tensor(y[:40]))
    assert loss.item() == pytest.approx(sweep.best()["score"], rel=1e-4)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "SGD"])
def test_the_fused_optimizers_take_pytorchs_steps(sweep, fashion, name):
    import torch

    x, y = stripes(40, 9)
    options = {"lr": 0.01, "weight_decay": 0.1, **({"momentum": 0.9} if name == "SGD" else {})}
    write_small(sweep, "mlp", x, y, batch_size=40, optimizer=name, **{**options, "lr": 0}).run()
    weights = {
        key: torch.tensor(value, requires_grad=True)
        for key, value in arrays(sweep, "model").items()
    }
    optimizer = getattr(torch.optim, name)(weights.values(), **options)
    for _ in range(5):
        optimizer.zero_grad()
        scores = torch.tensor(x)
        for i in (1, 2, 3):
            scores = scores.relu() @ weights[f"layer_{i}.weight"].T + weights[f"layer_{i}.bias"]
        torch.nn.functional.cross_entropy(scores, torch.tensor(y)).backward()
        optimizer.step()
    sweep.run("--fresh", "--set=params.lr=0.01", "--set=sweep.epochs=5")
    for key, value in arrays(sweep, "model").items():
        np.testing.assert_allclose(value, weights[key].detach(), atol=2e-4)
