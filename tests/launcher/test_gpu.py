"""On one real GPU. Without one they are skipped, and under ./dev cuda that is a failure."""

import os
import signal
import sys

import numpy as np
import pytest
import test_sharded
from support import BUILD, HPSWEEP, ROOT, choice, mpirun
from test_trainers import STRATEGIES, assert_twins_agree, write_failing_once
from test_training import arrays, write_mlp

pytestmark = pytest.mark.gpu

MODELS = ["mlp", "cnn", "resnet18", "lstm", "transformer"]
EXAMPLES = ROOT / "examples" / "python"
GPU_SUM = BUILD / "tests" / "plugins" / "gpu_sum.so"
FELL_BACK = "runs as it is"
PBT = {"algorithm": "pbt", "interval": 1}


@pytest.fixture(autouse=True)
def one_card(monkeypatch):
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", first)


def start_with_nccl(sweep, ranks, *arguments, config=None):
    """NCCL lets ranks share a card only if they seem to be on different hosts. It then uses sockets."""
    own_host = ["sh", "-c", 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]
    flags = ["--set", "trial.gpus_per_rank=1", "--set", "affinity.ignore=['gpu-shared']"]
    return sweep.spawn(
        [*mpirun(ranks), *own_host, HPSWEEP, config or sweep.config, *flags, *arguments],
        {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"},
    )


def logs(sweep):
    return "".join(path.read_text() for path in sweep.directory.glob("logs/*.log"))


def numbers(sweep, column):
    return [float(cell) for cell in sweep.trials(column)]


def write_model(sweep, fashion, model, **params):
    return sweep.write(
        sweep={"metric": "val_loss", "epochs": 2, "repeats": 1},  # So that trials share a seed.
        trial={"plugin": model, "gpus_per_rank": 1},
        data={"path": fashion, "validation": 1000, "limit_batches": 100},
        params={"cuda_graphs": choice(False, True), **params},
    )


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("model", MODELS)
def test_each_model_learns_eagerly_and_replayed(sweep, fashion, model, precision):
    dropout = {} if model == "resnet18" else {"dropout": 0.1}
    write_model(sweep, fashion, model, precision=precision, **dropout).run()
    assert FELL_BACK not in logs(sweep)
    assert min(numbers(sweep, "val_accuracy")) > 0.6
    eager, replayed = numbers(sweep, "train_loss")
    assert replayed == pytest.approx(eager, rel=0.1)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_replayed_steps_equal_eager_ones_with_dropout_and_decay(sweep, fashion, optimizer):
    more = {"momentum": 0.9} if optimizer == "sgd" else {}
    params = {"optimizer": optimizer, "dropout": 0.2, "lr_schedule": "cosine", "weight_decay": 0.01}
    write_model(sweep, fashion, "mlp", **params, **more).run()
    assert FELL_BACK not in logs(sweep)
    eager, replayed = numbers(sweep, "val_loss")
    assert replayed == pytest.approx(eager, rel=1e-3)


def test_a_replayed_trial_resumes_to_the_same_weights(sweep, fashion):
    write_mlp(sweep, fashion, 60, 400, dropout=0.2, cuda_graphs=True).run()
    quiet = arrays(sweep)
    sweep.directory.rename(sweep.folder / "quiet")
    run = sweep.start()
    sweep.await_records("reported")
    run.process.send_signal(signal.SIGUSR1)
    run.wait(75)
    sweep.run()
    for key, values in arrays(sweep).items():
        np.testing.assert_allclose(values, quiet[key], atol=1e-4, err_msg=key)


@pytest.mark.parametrize("graphs", [False, True])
def test_pbt_on_quarters(sweep, fashion, graphs):
    sweep.write(
        sweep={"metric": "val_loss", "epochs": 6, "trials": 4},
        trial={"plugin": "mlp", "gpus_per_rank": 0.25},
        data={"path": fashion, "validation": 1000, "limit_batches": 100},
        params={"lr": {"loguniform": [1e-5, 1e-2]}, "cuda_graphs": graphs},
        scheduler=PBT,
    ).run(ranks=4)
    assert sweep.records("copied")
    assert FELL_BACK not in logs(sweep)
    assert sweep.best()["metrics"]["val_accuracy"] > 0.7


def test_memory_is_flat_over_1000_replayed_trials_and_use_is_recorded(sweep, fashion):
    sweep.write(
        sweep={"metric": "val_loss", "epochs": 2, "trials": 1000},
        trial={"plugin": "mlp", "gpus_per_rank": 1},
        data={"path": fashion, "validation": 1000, "limit_batches": 10},
        params={"lr": {"loguniform": [1e-4, 1e-2]}, "cuda_graphs": True},
        search={"algorithm": "random"},
    )
    sweep.start().wait(seconds=900)
    peaks = [float(cell) for cell in sweep.trials("gpu_memory_mb") if cell]
    half = len(peaks) // 2
    assert max(peaks[half:]) < max(peaks[:half]) + 64
    assert max(float(cell) for cell in sweep.trials("gpu_percent") if cell) > 0


@pytest.mark.parametrize(("ranks", "faulty"), [(1, [0]), (2, [1, 0])])
def test_nccl_sums_and_recovers_from_a_fault_on_any_rank(sweep, ranks, faulty):
    params = {"fault_rank": choice(*faulty, 9)}
    sweep.write(sweep={"epochs": 3}, trial={"plugin": GPU_SUM, "ranks": ranks}, params=params)
    start_with_nccl(sweep, ranks).wait()
    assert sweep.trials("state") == ["failed"] * ranks + ["completed"]
    sums = {"loss": ranks * (ranks + 1) / 2, "last": ranks, "selected": ranks}
    assert sweep.best()["metrics"] == sums


def test_two_slots_of_two_ranks_under_asha(sweep, fashion):
    sweep.write(
        sweep={"metric": "val_loss", "epochs": 4},
        trial={"plugin": "mlp", "ranks": 2},
        data={"path": fashion, "validation": 1000, "limit_batches": 20},
        params={"lr": choice(1e-3, 2e-3, 3e-3, 1e-7, 1e-8, 1e-9)},
        scheduler={"algorithm": "asha", "reduction": 2},
    )
    start_with_nccl(sweep, 4).wait()
    assert set(sweep.trials("state")) == {"completed", "stopped"}


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_gpu_reaches_the_weights_that_the_cpu_does(sweep, fashion, ranks):
    params = {"batch_size": 51, "optimizer": "sgd", "lr": 0.05, "cuda_graphs": True}
    write_mlp(sweep, fashion, 2, 10, ranks, **params)
    sweep.run("--set", "trial.gpus_per_rank=0", ranks=ranks)
    on_cpu = arrays(sweep, "model")
    start_with_nccl(sweep, ranks, "--fresh").wait()
    assert ("several ranks" in logs(sweep)) == (ranks == 2)
    for key, values in arrays(sweep, "model").items():
        np.testing.assert_allclose(values, on_cpu[key], atol=1e-3)


def test_training_over_nccl_is_interrupted_and_resumed(sweep, fashion):
    write_mlp(sweep, fashion, 10, 200, ranks=2)
    run = start_with_nccl(sweep, 2)
    sweep.await_records("reported")
    run.signal_ranks(signal.SIGUSR1)
    run.wait(75)
    start_with_nccl(sweep, 2).wait()
    assert sweep.metrics("epoch") == [str(epoch) for epoch in range(1, 11)]


def example_flags(sweep):
    settings = ("sweep.trials=4", "sweep.epochs=2", "params.lr=1e-3")
    return [f"--set={it}" for it in (f"sweep.directory={sweep.directory}", *settings)]


@pytest.mark.parametrize("name", ["plain", "with_lightning"])
def test_the_python_examples_on_halves(sweep, fashion, name):
    halves = ("--set=trial.gpus_per_rank=0.5", "--set=trial.ranks=1")
    sweep.command(EXAMPLES / f"{name}.toml", *example_flags(sweep), *halves, ranks=2)
    assert not any(sweep.trials("error"))
    assert FELL_BACK not in logs(sweep)
    assert sweep.best()["metrics"]["val_accuracy"] > 0.7


def test_ddp_over_nccl_in_python(sweep):
    sweep.python(
        """
        import torch
        def train(trial):
            torch.distributed.init_process_group("nccl")
            model = torch.nn.Linear(1, 1).to(trial.device)
            model = torch.nn.parallel.DistributedDataParallel(model)
            model(torch.full((1, 1), 1.0 + trial.rank, device=trial.device)).sum().backward()
            trial.report(loss=model.module.weight.grad.item())
        """,
        trial={"ranks": 2},
    )
    start_with_nccl(sweep, 2).wait()
    assert sweep.trials("loss") == ["1.5"]


@pytest.mark.parametrize("framework", STRATEGIES)
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_trainers_resume_sharded_models_over_nccl(sweep, frameworks, framework, optimizer):
    cases = [f"{strategy}+{optimizer}" for strategy in STRATEGIES[framework]]
    write_failing_once(sweep, framework, 2, cases)
    start_with_nccl(sweep, 2).wait(seconds=900)
    assert_twins_agree(sweep, cases)


def test_the_fsdp_example_is_interrupted_and_resumed_over_nccl(sweep, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    test_sharded.write_example(sweep)
    with monkeypatch.context() as patch:
        patch.setenv("UNBROKEN", "1")
        start_with_nccl(sweep, 2).wait()
    losses, whole, _ = test_sharded.outcome(sweep)
    start_with_nccl(sweep, 2).wait(75)
    start_with_nccl(sweep, 2).wait()
    resumed_losses, resumed, _ = test_sharded.outcome(sweep)
    assert resumed_losses == losses
    test_sharded.assert_same_states(resumed, whole)


def test_preloaded_scripts_start_cuda_anew_after_a_device_assert(sweep):
    command = [sys.executable, "train.py", "{index}"]  # The default, with -S, finds no PyTorch.
    sweep.script(
        """
        import sys
        assert "torch" in sys.modules
        import torch
        index = torch.tensor(int(sys.argv[1]), device="cuda")
        print(f"hpsweep: loss={torch.arange(4.0).cuda().take(index).item()}")
        """,
        trial={"command": command, "preload": ["torch"], "gpus_per_rank": 0.5},
        params={"index": choice(1, 99, 2, 3)},
    ).run(ranks=2)
    assert sweep.trials("state") == ["completed", "failed", "completed", "completed"]
    assert sweep.trials("score") == ["1.0", "", "2.0", "3.0"]


def test_a_lack_of_memory_and_a_device_assert_each_cost_one_trial(sweep):
    sweep.python(
        """
        import torch
        def train(trial):
            ones = torch.ones(4, device=trial.device)
            if trial.params["fault"] == "memory":
                torch.empty(1 << 42, device=trial.device)
            if trial.params["fault"] == "assert":
                ones = ones[torch.tensor([99], device=trial.device)]
            return ones.sum().item()
        """,
        params={"fault": choice("memory", "none", "assert", "neither")},
    ).run()
    assert sweep.trials("state") == ["failed", "completed"] * 2


def test_jax_on_quarters(sweep, frameworks, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    sweep.python(
        """
        import time, jax
        def train(trial):
            assert jax.default_backend() == "gpu"
            ones = jax.numpy.ones((512, 512))
            loss = float((ones @ ones).mean())
            time.sleep(5)  # So that all four hold their memory at once.
            return loss
        """,
        trial={"gpus_per_rank": 0.25},
        params={"x": {"int": [1, 4]}},
    ).run(ranks=4)
    assert sweep.trials("score") == ["512.0"] * 4


def test_pbt_keeps_a_rate_that_is_a_tensor_on_the_gpu(sweep):
    sweep.python(
        """
        import hpsweep.torch, torch
        def train(trial):
            model = torch.nn.Linear(4, 1).to(trial.device)
            rate = torch.tensor(trial.params["lr"], device=trial.device)
            optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
            def step(inputs):
                optimizer.zero_grad()
                loss = (model(inputs) - 100).square().mean()
                loss.backward()
                optimizer.step()
                return loss
            step = hpsweep.torch.graphed(step, optimizer)
            for _ in trial.epochs(model=model, optimizer=optimizer):
                rate = optimizer.param_groups[0]["lr"]
                assert rate.device == model.weight.device
                assert abs(rate.item() / trial.params["lr"] - 1) < 1e-4
                trial.report(loss=[step(torch.ones(4, device=trial.device)) for _ in range(9)][-1])
        """,
        sweep={"epochs": 4, "trials": 4},
        params={"lr": {"loguniform": [1e-3, 1e-1]}},
        scheduler=PBT,
    ).run()
    assert sweep.records("copied")
    assert not any(sweep.trials("error"))
    assert FELL_BACK not in logs(sweep)


@pytest.mark.parametrize("limit", [False, True])
def test_a_trial_that_takes_more_than_its_share(sweep, limit):
    run = sweep.python(
        """
        import time, torch
        def train(trial):
            total = torch.cuda.get_device_properties(0).total_memory
            held = torch.empty(int(trial.params["part"] * total), dtype=torch.uint8, device="cuda")
            time.sleep(4)
            return 1
        """,
        trial={"gpus_per_rank": 0.25, "limit_gpu_memory": limit},
        params={"part": choice(0.05, 0.5)},
    ).run()
    assert sweep.trials("state") == ["completed"] * 2
    assert bool(sweep.records("enlarged")) == limit
    assert ("[gpu-over-share]" in run.err) != limit
