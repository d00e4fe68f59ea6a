import functools
import json
import os
import tempfile
from pathlib import Path

import pytest
from cluster import start_cluster
from support import BUILD, FRAMEWORKS, FULL, Sweep

# UCX, which Open MPI links, can take 0.4 s to install its memory hooks as a process loads. The
# tests start many processes, so only the full run keeps the hooks.
if not FULL:
    os.environ.setdefault("UCX_MEM_EVENTS", "no")


@functools.cache
def why_no_gpu():
    with tempfile.TemporaryDirectory() as folder:
        sweep = Sweep(Path(folder)).write(trial={"gpus_per_rank": 1})
        findings = json.loads(sweep.command("check", sweep.config, "--json", status=None).out)
        missing = [it["message"] for it in findings["findings"] if it["code"] == "gpu-missing"]
        if "with CUDA" not in sweep.command("--version").out:
            missing.append("this LibTorch has no CUDA; run ./dev cuda")
    return "; ".join(missing)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """Under ./dev cuda, a test that would be skipped fails."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("HPSWEEP_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]


@pytest.fixture
def sweep(tmp_path, monkeypatch, request):
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("PYTHONPATH", raising=False)  # The launcher must bring its client itself.
    # A rank's standard error is captured, so the sanitizers write to files.
    log = f"log_path={tmp_path}/sanitizer"
    # ASan would take the crash handler's stack for its own, and unmap it.
    asan = "detect_leaks=0:handle_segv=0:verify_asan_link_order=0:use_sigaltstack=0"
    monkeypatch.setenv("ASAN_OPTIONS", f"{log}:{asan}")
    monkeypatch.setenv("UBSAN_OPTIONS", f"{log}:print_stacktrace=1")
    suppressions = Path(__file__).with_name("tsan.supp")
    monkeypatch.setenv("TSAN_OPTIONS", f"{log}:handle_segv=0:suppressions={suppressions}")
    if os.environ.get("HPSWEEP_SANITIZE") == "thread":
        # By default PMIx maps its shared memory at an address that TSan has reserved.
        monkeypatch.setenv("PMIX_MCA_gds", "hash")
    made = Sweep(tmp_path)
    yield made
    for run in made.runs:
        run.kill()
    assert [path.read_text() for path in tmp_path.glob("sanitizer*")] == []


@pytest.fixture
def fashion():
    if not (BUILD / "lib" / "hpsweep" / "mlp.so").exists():
        pytest.skip("this build has no LibTorch")
    return Path(os.environ["FASHION_MNIST"])


@pytest.fixture
def frameworks(monkeypatch):
    """Puts the Python that has the heavy frameworks first on PATH, and keeps them off the network."""
    if not FRAMEWORKS:
        pytest.skip("./dev test --full installs the heavy frameworks")
    monkeypatch.setenv("PATH", str(Path(FRAMEWORKS).parent), prepend=os.pathsep)
    offline = {
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "JAX_PLATFORMS": "cpu",  # Or it asks a cloud's metadata server for TPUs.
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_MODE": "offline",
    }
    for name, value in offline.items():
        monkeypatch.setenv(name, value)
    return FRAMEWORKS


@pytest.fixture(scope="module")
def running_cluster(request):
    """Two nodes, unless the test file sets NODES. Its SLURM_CONF has more lines for slurm.conf."""
    nodes, more = getattr(request.module, "NODES", 2), getattr(request.module, "SLURM_CONF", "")
    with start_cluster(nodes, more) as started:
        yield started


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.output("scancel", "--partition=debug")
