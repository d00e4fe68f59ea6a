"""Which checkpoints hpsweep deletes, and which files it never does."""

import signal

import pytest
from support import choice


def files(sweep, trial):
    folder = sweep.directory / "trials" / str(trial)
    return sorted(str(it.relative_to(folder)) for it in folder.rglob("*"))


def test_only_what_was_there_at_the_report_is_deleted(sweep):
    source = """
        import os
        def train(trial):
            (out := trial.dir / "out" / "deep").mkdir(parents=True)
            (weights := out / "weights").write_text("old")
            (out / "optimizer").write_text("old")
            (out / "data").symlink_to(os.path.abspath(__file__))
            trial.report(loss=1, checkpoint=out.parent)
            if trial.params["then"] == "predict":
                (out / "predictions").touch()
            if trial.params["then"] == "rewrite":  # Within one tick of the file system's clock.
                before = weights.stat()
                weights.write_text("new")
                os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    """
    params = {"then": choice("return", "predict", "rewrite")}
    sweep.python(source, params=params, checkpoint={"keep": 0}).run()
    assert files(sweep, 0) == []
    assert files(sweep, 1) == ["out", "out/deep", "out/deep/predictions"]
    assert files(sweep, 2) == ["out", "out/deep", "out/deep/weights"]
    assert list((sweep.directory / "manifests").iterdir()) == []

    sweep.run()  # A resume deletes what the last launch has released, by the same rule.
    assert files(sweep, 1) == ["out", "out/deep", "out/deep/predictions"]


def test_a_command_keeps_what_it_writes_right_after_its_report(sweep):
    source = """
        import os, pathlib
        (out := pathlib.Path(os.environ["HPSWEEP_TRIAL_DIR"], "out")).mkdir()
        (out / "weights").write_bytes(bytes(2 << 20))
        print(f"hpsweep: loss=1 epoch=1 checkpoint={out}", flush=True)
        (out / "predictions").touch()
    """
    sweep.script(source, checkpoint={"keep": 0}).run()
    assert files(sweep, 0) == ["out", "out/predictions"]


def test_a_script_reloads_its_best_epoch_after_a_pause(sweep):
    source = """
        import time
        def train(trial):
            done = int(trial.resume_from.name) if trial.resume_from else 0
            for epoch in range(done + 1, 400 if done == 0 else done + 3):
                (path := trial.dir / str(epoch)).write_text(str(epoch))
                trial.report(loss=abs(epoch - 2), checkpoint=path)
                time.sleep(0.05)
            trial.report(best=int((trial.dir / "2").read_text()))
    """
    run = sweep.python(source).start()
    sweep.await_records("saved", 4)
    run.process.send_signal(signal.SIGUSR1)
    run.wait(75)
    sweep.run()
    assert sweep.trials("best") == ["2.0"]
    assert set(files(sweep, 0)) == {"2", sweep.trials("epochs")[0]}


@pytest.mark.parametrize(("loss", "first_epoch"), [("1.0", "5"), ("nan", "3")])
def test_a_retry_continues_from_the_last_sound_checkpoint(sweep, loss, first_epoch):
    source = """
        import os
        def train(trial):
            for epoch in trial.epochs(state={}):
                if "MENDED" in os.environ:
                    trial.report(loss=1, mended=1)
                elif epoch == 5:
                    raise OSError("Stale file handle")
                else:
                    trial.report(loss=float(trial.params["loss"]) if epoch > 2 else 1)
    """
    checkpoint = {"interval": 0, "keep": 0}
    sweep.python(source, sweep={"epochs": 5}, params={"loss": loss}, checkpoint=checkpoint)
    sweep.run(status=None)
    assert sweep.trials("state") == ["failed"]
    sweep.run("--retry-failed", env={"MENDED": "1"})
    mended = [row["epoch"] for row in sweep.table("metrics.csv") if row["mended"]]
    assert mended[0] == first_epoch
    assert sweep.checkpoints() == []
