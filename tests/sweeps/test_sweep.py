import contextlib
import json
import multiprocessing
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import netdsl
from netdsl import data
from netdsl.cli import main
from netdsl.files import shipped
from netdsl.model.scoring import score

SPEC = """
let width = 2
network net = _-width-_: hidden=tanh, output=linear
data "wave.csv": target=t
train sgd: epochs=40, batch=8, rate=0.05
"""
GRID = {"width": [1, 6], "rate": [0.05, 1e6]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    p = np.random.default_rng(0).uniform(-2, 2, 80)
    pd.DataFrame({"p": p, "t": np.cos(1.5 * p)}).to_csv("wave.csv", index=False)
    (tmp_path / "wave.net").write_text(SPEC)
    return tmp_path


def figures(found):
    return [(it.values, [{k: v for k, v in run.items() if k != "seconds"} for run in it.runs]) for it in found.settings]


def test_settings_are_ranked_by_validation_and_divergence_is_recorded():
    found = netdsl.sweep("wave.net", set=GRID, jobs=1)
    assert found.best == {"width": 6, "rate": 0.05}
    assert [{run["status"] for run in it.runs} for it in found.settings] == [{"finished"}] * 2 + [{"diverged"}] * 2
    assert not any("test" in run for it in found.settings for run in it.runs)

    alone = [netdsl.load("wave.net", seed, set={"width": 6}) for seed in range(3)]
    for model in alone:
        model.fit(split_seed=0)
    errors = [model.scores["validation"]["rmse"] for model in alone]
    assert (found.settings[0].mean, found.settings[0].spread) == pytest.approx(
        (np.mean(errors), np.std(errors, ddof=1))
    )
    assert found.test == alone[np.argmin(errors)].scores["test"]


@pytest.mark.parametrize("folds", [None, 3])
def test_nothing_depends_on_the_test_rows(folds, folder):
    (folder / "wave.net").write_text(SPEC.replace("target=t", "target=t, group=p"))  # so a changed row keeps its part
    pd.read_csv("wave.csv").eval("x = p").to_csv("wave.csv", index=False)
    before = netdsl.sweep("wave.net", set={"width": [1, 6]}, seeds=2, folds=folds, jobs=1, seed=5)
    network, table = before.model.state.structure, pd.read_csv("wave.csv", dtype=str)
    table.loc[data.prepare(network, network.steps[0], seed=before.model.seed).split.test, "t"] = "3"
    after = netdsl.sweep("wave.net", table, {"width": [1, 6]}, seeds=2, folds=folds, jobs=1, seed=5)
    assert figures(after) == figures(before)
    assert len(after.settings[0].runs) == 2 * (folds or 1)
    assert after.test["rmse"] > before.test["rmse"] + 0.1


def test_an_interrupted_sweep_resumes_and_changed_data_does_not(folder):
    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        netdsl.sweep("wave.net", set=GRID, jobs=1, results="runs", watch=interrupt)
    with open("runs", "a") as file:
        file.write('{"run": "cut sh')
    found = netdsl.sweep("wave.net", set=GRID, jobs=1, results="runs")
    assert found.resumed == 5
    assert figures(found) == figures(netdsl.sweep("wave.net", set=GRID, jobs=1))
    assert netdsl.sweep("wave.net", set=GRID, seeds=4, jobs=1, results="runs").resumed == 12
    with open("wave.csv", "a") as file:
        file.write("0,1\n")
    assert netdsl.sweep("wave.net", set=GRID, seeds=1, jobs=1, results="runs").resumed == 0


def test_two_local_workers_agree_with_one():
    assert figures(netdsl.sweep("wave.net", set=GRID, jobs=2)) == figures(netdsl.sweep("wave.net", set=GRID, jobs=1))


def test_a_cluster_with_no_shared_files_survives_losing_a_worker(folder):
    distributed = pytest.importorskip("distributed")
    np.save("w.npy", [[0.5]])
    shutil.copy("wave.csv", "held.csv")
    spec = """network net { input x\n hidden h[6]: tanh\n output y: linear
      x -> h -> y
      x -> y: weights="w.npy"
    }
    data "wave.csv": target=t, test="held.csv"
    train sgd: epochs=3000, batch=8, rate=0.05"""
    (elsewhere := folder / "elsewhere").mkdir()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, **local) as cluster, distributed.Client(cluster) as client:
        options = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --nthreads 1 --no-nanny --no-dashboard"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *options.split()]
        workers = {
            name: subprocess.Popen([*command, "--local-directory", ".", "--name", name], cwd=elsewhere) for name in "ab"
        }

        def kill_one(done, total):
            if done == 1:
                busiest = max(list(cluster.scheduler.workers.values()), key=lambda worker: len(worker.processing))
                workers[busiest.name].kill()

        try:
            client.wait_for_workers(2, timeout=60)
            found = netdsl.sweep(spec, seeds=12, cluster=cluster.scheduler_address, watch=kill_one)
            assert sum(worker.poll() is None for worker in workers.values()) == 1
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()
    assert figures(found) == figures(netdsl.sweep(spec, seeds=12, jobs=1))


def test_the_command_saves_the_winner_and_a_plot(folder, capsys):
    words = "sweep _-width-_ wave.csv --target t --set width=1,6 --set rate=decay(0.1,0.01),1e6 --method sgd"
    words = [*words.split(), "--epochs", "40", "--jobs", "1", "-o", "best.safetensors"]
    assert main([*words, "--plot", "sweep.svg"]) == 0
    assert "3 (3 diverged)" in capsys.readouterr().out
    assert "validation rmse" in (folder / "sweep.svg").read_text()
    assert main([*words, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["resumed"], result["best"]["rate"]) == (12, "decay(0.1,0.01)")
    model = netdsl.load("best.safetensors")
    assert score(model.state, model.state.prepared().test)["rmse"] == result["test"]["rmse"]


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("--set widht=1,2", 1, "did you mean `width`"),
        ("--set width=1,,2", 2, "is not NAME=A,B"),
        ("--set width=2,0", 1, "0"),
        ("--set rate=1e6", 1, "no run of the sweep finished: training diverged"),
        ("-o wave.csv", 1, "reads that file"),
        ("--results notes.txt", 1, "not the results file"),
        ("--plot a.txt", 2, "a.txt"),
        ("--folds 500", 1, "cannot make 500 folds"),
        ("--rank-by accuracy", 1, "no `accuracy` to rank by"),
        ("--seeds 1000000", 1, "the limit is 100,000"),
    ],
)
def test_faults(folder, capsys, words, status, message):
    (folder / "notes.txt").write_text("mine")
    assert main(["sweep", "wave.net", "--jobs", "1", *words.split()]) == status
    assert message in capsys.readouterr().err
    assert (folder / "notes.txt").read_text() == "mine"


def test_inline_rows_are_ranked_by_their_own_score():
    best = netdsl.sweep(shipped("specs") / "xor.net", set={"epochs": [1, 300]}, seeds=2, jobs=1).settings[0]
    assert (best.values, best.part, best.mean) == ({"epochs": 300}, "train", 1)


def test_workers_end_with_a_sweep_that_is_killed():
    watch = "lambda *_: print(flush=True)"
    code = f"import netdsl; netdsl.sweep('wave.net', set={{'epochs': [1, 10**9]}}, seeds=2, jobs=2, watch={watch})"
    with psutil.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as sweep:
        sweep.stdout.readline()
        workers = sweep.children()
        sweep.terminate()
        try:
            sweep.communicate(timeout=30)  # the pipe stays open for as long as any worker runs
        finally:
            for worker in workers:
                with contextlib.suppress(psutil.NoSuchProcess):
                    worker.kill()
    assert len(workers) >= 2


def test_workers_end_with_a_sweep_that_finishes():
    netdsl.sweep("wave.net", seeds=2, jobs=2)
    assert not [child for child in multiprocessing.active_children() if child.name.startswith("Loky")]
