"""PROBEN1.

Prechelt's benchmark (*Proben1*, Technical Report 21/94, Universität Karlsruhe) is twelve problems, each in three row
orders with a fixed split. Errors are on the test part, as means over runs with their standard deviation. The squared
error is the report's percentage: 100 times the mean over outputs and rows.

**As reported** is its own set-up, 60 runs to a file: the "pivot" network with every shortcut, softsign hidden units,
weights within ±0.01, and Rprop, stopped early. The report does not say whether its Rprop takes back a step when the
gradient turns. Ours does not, since that comes nearer to the published numbers of epochs.

**Ten files fall outside one deviation, all with a lower error than the report's**: gene, horse and soybean in each
order, and flare3. The same set-up written in plain NumPy (in `tests/examples/test_proben1.py`) is lower on all ten too,
so the report's program probably differed from ours in a detail that it does not state. The report itself notes that its
gene and horse networks did worse than linear ones, and flare3's deviation is only 0.01.

**By default** is a plain network of the same hidden sizes, with every other choice left to netdsl: three runs a file.
It ends by learning the validation part too, which the report's networks did not.
The default loss for such targets was chosen on the validation parts of nine of these files.
"""

import csv
import platform
import time
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
from numpy.typing import NDArray

import netdsl
from examples.measures import Row, Setting
from netdsl.data import read_table

SOURCE = "github.com/jeffheaton/proben1"
PUBLISHED = Path(__file__).with_suffix(".csv")  # tables 7 to 9 of the report
AS_REPORTED = """
network pivot = _-{hidden}-_: skips=all, hidden=softsign, output={output}, init=uniform(-0.01, 0.01)
train rprop: first_step=[0.005, 0.02], step_limits=[0, 50],
  epochs=3000, check_every=5, generalisation_loss=5, min_progress=0.1
"""
BY_DEFAULT = "network plain = _-{hidden}-_"


@dataclass(frozen=True)
class Runs:
    squared: NDArray[np.float64]  # each run's squared error percentage on the test part
    wrong: NDArray[np.float64]  # its percentage of wrong classes; NaN for a regression
    epochs: NDArray[np.float64]
    cpu_seconds: float


def train(spec: str, file: Path, seeds: range) -> Runs:
    start, network, table, found = time.process_time(), netdsl.parse(spec), read_table(file), []
    for seed in seeds:
        model = netdsl.Model(network, seed=seed)
        epochs, test = model.fit(table).epochs, model.scores["test"]
        found.append((100 * test["rmse"] ** 2, 100 * (1 - test.get("accuracy", np.nan)), epochs))
    squared, wrong, all_epochs = np.transpose(found)
    return Runs(squared, wrong, all_epochs, time.process_time() - start)


def published_figures(setting: Setting) -> list[dict[str, str]]:
    figures = list(csv.DictReader(PUBLISHED.read_text("utf-8").splitlines()))
    return [each for each in figures if not setting.quick or each["file"] in ("card1", "hearta2")]


def distance(runs: Runs, published: dict[str, str], error: str) -> float:
    """From the published mean to ours, in published standard deviations."""
    return float((getattr(runs, error).mean() - float(published[error])) / float(published[f"{error}_sd"]))


def file_row(published: dict[str, str], reported: Runs, default: Runs) -> Row:
    more = {"deviations off": f"{distance(reported, published, 'squared'):+.1f}"}
    more["by default"] = f"{default.squared.mean():.2f}"
    more["epochs: published, netdsl"] = f"{published['epochs']}, {reported.epochs.mean():.0f}"
    if published["wrong"]:
        ours = f"{reported.wrong.mean():.2f}, {default.wrong.mean():.2f}"
        more["% wrong: published, netdsl, by default"] = f"{published['wrong']} ± {published['wrong_sd']}, {ours}"
    figure = f"{published['squared']} ± {published['squared_sd']}"
    return Row.mean(published["file"], reported.squared, ".2f", published=figure, more=more, table="Each file")


def summary(error: str, name: str, files: list[tuple[dict[str, str], Runs, Runs]]) -> list[Row]:
    files = [file for file in files if file[0][error]]
    distances = np.array([distance(reported, published, error) for published, reported, _ in files])
    gaps = [getattr(default, error).mean() - float(published[error]) for published, _, default in files]
    near, lower = int((abs(distances) <= 1).sum()), int((distances < -1).sum())
    others = f"of {len(files)}; of the rest, ours is lower on {lower} and higher on {len(files) - near - lower}"
    bar = ("≥", len(files) * 30 // 36) if error == "squared" else None
    return [
        Row(f"as reported: files whose {name} is within one deviation", near, "d", bar=bar, method=others),
        Row(f"by default: median of our {name} less theirs", float(np.median(gaps)), ".2f", bar=("≤", 0)),
    ]


def results(setting: Setting) -> list[Row]:
    figures = published_figures(setting)
    paths = [setting.file(f"proben1/{each['file']}.dt", SOURCE) for each in figures]
    reported, default = (
        joblib.Parallel(n_jobs=1 if setting.quick else -1)(
            joblib.delayed(train)(spec.format(**each), path, seeds) for each, path in zip(figures, paths, strict=True)
        )
        for spec, seeds in ((AS_REPORTED, setting.seeds(60, quick=5)), (BY_DEFAULT, setting.seeds(3)))
    )
    files = list(zip(figures, reported, default, strict=True))
    count, seconds = sum(len(runs.epochs) for runs in reported), sum(runs.cpu_seconds for runs in reported)
    method = f"reading, compiling, training and scoring; {platform.machine()}"
    return [
        *summary("squared", "squared error", files),
        *summary("wrong", "share of wrong classes", files),
        Row(f"as reported: CPU seconds for {count:,} runs", seconds, ".0f", bar=("<", 600), method=method),
        *(file_row(*file) for file in files),
    ]
