"""Allocations on real SLURM: good ones get no finding, and each bad one gets its own."""

import json

from support import HPSWEEP, choice

SMALL = {"sweep": {"epochs": 2}, "params": {"loss": choice(1, 2, 3, 4)}}


def check(sweep, cluster, *launcher, status=0):
    command = cluster.on_login(*launcher, HPSWEEP, "check", sweep.config, "--json")
    return json.loads(sweep.spawn(command).wait(status).out)


def codes(report):
    return [finding["code"] for finding in report["findings"]]


def test_a_trial_of_four_ranks_spans_two_nodes(sweep, cluster):
    sweep.write(trial={"ranks": 4}, **SMALL)
    run = cluster.srun(sweep, "-N2 -n4").wait()
    assert "warning" not in run.err
    assert sweep.trials("ranks") == ["4.0"] * 4
    assert sweep.records("launched")[0][2] == "n1"


def test_slots_stay_on_one_node_whatever_the_distribution(sweep, cluster):
    sweep.write(trial={"ranks": 2}, **SMALL)
    report = check(sweep, cluster, "srun", "-N2", "-n4", "--distribution=cyclic")
    assert codes(report) == []
    places = [(rank["node"], rank["slot"]) for rank in report["ranks"]]
    assert places == [("n1", 0), ("n2", 1), ("n1", 0), ("n2", 1)]
    assert all(len(rank["cpus"]) == 1 for rank in report["ranks"])
    assert not sweep.directory.exists()


def test_mpirun_works_inside_an_allocation(sweep, cluster):
    sweep.write(trial={"ranks": 2}, **SMALL)
    command = ["salloc", "-N2", "-n4", "mpirun", "--bind-to", "none", HPSWEEP, sweep.config]
    run = sweep.spawn(cluster.on_login(*command)).wait()
    assert "warning" not in run.err
    assert "n2" in run.out
    assert sweep.trials("ranks") == ["2.0"] * 4


def test_tasks_that_mpi_does_not_join_are_refused_once(sweep, cluster):
    run = cluster.srun(sweep.write(**SMALL), "--mpi=none -N2 -n4").wait(None)
    assert not sweep.directory.exists()
    if "Open MPI v4" in sweep.command("--version").out:  # It aborts inside MPI_Init.
        assert (run.status, "PMIx" in run.err) == (1, True)
    else:
        assert (run.status, run.err.count("world-size"), "--mpi=pmix" in run.err) == (3, 1, True)


def test_an_overcommitted_node_is_refused_unless_ignored(sweep, cluster):
    err = cluster.srun(sweep.write(**SMALL), "--overcommit -N1 -n4").wait(3).err
    assert err.count("cpu-overlap") >= 1
    assert not sweep.directory.exists()
    cluster.srun(sweep, "--overcommit -N1 -n4", "--set", "affinity.ignore=cpu-overlap").wait()
    assert sweep.trials("state") == ["completed"] * 4


def test_a_lost_cpus_per_task_is_noticed(sweep, cluster):
    sweep.write(**SMALL)
    names = "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK"
    lose = ["env", *(f"--unset={it}" for it in names), "srun", "--exact", "-c1"]
    report = check(sweep, cluster, "salloc", "-N2", "-n2", "-c2", *lose)
    assert codes(report) == ["idle-cpus"]
    assert "--cpus-per-task=2" in report["findings"][0]["remedy"]
    assert codes(check(sweep, cluster, "salloc", "-N2", "-n2", "-c2", "srun", "-c2")) == []


def test_a_batch_script_without_srun_is_told_so(sweep, cluster):
    sweep.write(**SMALL)
    command = ["sbatch", "--wait", "-N2", "-n4", "-o", "job.txt", f"--wrap={HPSWEEP} sweep.toml"]
    sweep.spawn(cluster.on_login(*command)).wait()
    log = (sweep.folder / "job.txt").read_text()
    assert "idle-nodes" in log
    assert "srun" in log


def test_gpus_that_no_driver_sees_are_never_passed_over(sweep, cluster):
    sweep.write(**SMALL)
    report = check(sweep, cluster, "srun", "-N1", "-n2", "--gpus-per-node=2", status=3)
    assert codes(report) == ["gpu-missing"]


def test_a_directory_that_differs_between_nodes_is_refused(sweep, cluster):
    sweep.write(**SMALL)
    (sweep.folder / "runs").mkdir()
    own_disk = '[ "$(hostname)" = n1 ] || mount -t tmpfs none runs; exec "$@"'
    launcher = ["srun", "-N2", "-n2", "-c2", "unshare", "--mount", "sh", "-c", own_disk, "sh"]
    (finding,) = check(sweep, cluster, *launcher, status=3)["findings"]
    assert finding["code"] == "directory"
    assert "rank 1 on n2" in finding["message"]
    assert list((sweep.folder / "runs").iterdir()) == []


def test_one_rank_runs_in_the_shell_of_a_job_of_two_nodes(sweep, cluster):
    """As hpsweep.run starts it."""
    command = cluster.on_login("salloc", "-N2", HPSWEEP, sweep.write(**SMALL).config, "--ranks")
    assert "only this machine" in sweep.spawn([*command, "2"]).wait(2).err
    sweep.spawn([*command, "1"]).wait()
    assert sweep.trials("state") == ["completed"] * 4
