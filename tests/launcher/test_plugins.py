"""Plugins that are built outside the tree, against a CPack archive that has been moved."""

import subprocess

import pytest
from support import BUILD, ROOT, SANITIZED, choice

PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(mine CXX)
find_package(hpsweep REQUIRED {components})
add_library(mine MODULE mine.cpp)
target_link_libraries(mine PRIVATE hpsweep::{target})
"""
PLAIN = """
#include <hpsweep/trial.hpp>
HPSWEEP_TRIAL(trial) { trial.report({{"loss", 2 * trial.param<double>("x")}}); }
"""
TORCH = """
#include <torch/torch.h>
#include <hpsweep/torch.hpp>
HPSWEEP_TRIAL(trial) {
  torch::nn::Linear model(1, 1);
  hpsweep::DataParallel parallel(trial, model);
  torch::optim::SGD optimizer(model->parameters(), 0.25);
  for ([[maybe_unused]] int epoch : trial.epochs(model, optimizer)) {
    optimizer.zero_grad();
    const auto target = trial.param<double>("x") * (2 * trial.rank() + 1);
    (model(torch::ones(1)) - target).square().sum().backward();
    optimizer.step();
    trial.report({{"loss", model(torch::ones(1)).item<double>()}});
  }
}
"""
pytestmark = pytest.mark.skipif(SANITIZED, reason="a plain plugin does not suit a sanitized build")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    run("tar", "-C", folder, "-xf", *folder.glob("*.tar.gz"))
    return next(folder.glob("hpsweep-*/bin")).parent.rename(folder / "moved away")


def build(sweep, prefix, source, target="plugin"):
    components = "COMPONENTS torch" if target == "torch" else ""
    (sweep.folder / "CMakeLists.txt").write_text(
        PROJECT.format(components=components, target=target)
    )
    (sweep.folder / "mine.cpp").write_text(source)
    run(
        "cmake",
        "-GNinja",
        "-S",
        sweep.folder,
        "-B",
        sweep.folder / "b",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", sweep.folder / "b")
    assert str(ROOT / "core") not in (sweep.folder / "b" / "build.ninja").read_text()
    trial = {"plugin": "b/libmine.so", "ranks": 2}
    sweep.write(sweep={"epochs": 1}, trial=trial, params={"x": choice(1, 2)})
    (sweep.folder / "hpsweep").symlink_to(prefix / "bin" / "hpsweep")
    return sweep.spawn(["mpirun", "--oversubscribe", "-np", "2", "./hpsweep", sweep.config])


def test_a_plugin_without_libtorch(sweep, prefix):
    build(sweep, prefix, PLAIN).wait()
    assert sweep.trials("score") == ["2.0", "4.0"]


def test_a_plugin_with_libtorch(sweep, prefix, fashion):
    build(sweep, prefix, TORCH, "torch").wait()
    # One step of this size lands on the mean of the ranks' targets.
    assert list(map(float, sweep.trials("score"))) == pytest.approx([2, 4], rel=1e-5)


def test_a_plugin_of_another_abi_is_refused_by_name(sweep, prefix):
    source = 'extern "C" { extern const int hpsweep_abi = 99; void hpsweep_trial() {} }'
    assert "libmine.so was built for ABI version 99" in build(sweep, prefix, source).wait(2).err


def test_the_installed_program_brings_its_client_and_models(sweep, prefix):
    sweep.python("import hpsweep\ndef train(trial): print(hpsweep.__file__); return 1")
    assert str(prefix) in sweep.spawn([prefix / "bin" / "hpsweep", sweep.config]).wait().out
    sweep.write(params={"loss": 3})
    sweep.spawn([prefix / "bin" / "hpsweep", sweep.config, "--fresh"]).wait()
    assert sweep.trials("score") == ["3.0"]
    sweep.spawn([prefix / "bin" / "hpsweep", "report", sweep.directory]).wait()
    assert not [path for path in prefix.rglob("*") if path.is_symlink()]
    for binary in [prefix / "bin" / "hpsweep", *prefix.rglob("*.so")]:
        assert str(BUILD) not in sweep.spawn(["ldd", binary]).wait().out
