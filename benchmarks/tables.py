"""Tables: default training against a scikit-learn script, and a million rows against `numpy.loadtxt`.

    python -m benchmarks.tables scores   # test scores and whole-command times
    python -m benchmarks.tables load     # time and memory

Both sides get the same training and test files, columns, width and activation. scikit-learn runs twice, with its
default 200 epochs and with 2,000, and is credited with the better mean score and the shorter time of the two.
The lead is over that better score, with its standard error across the seeds.
The bar: the mean lead over all tables must not fall, and no table may be behind by more than two standard errors.
`--peer-cache FILE` keeps scikit-learn's scores and times, so that a later run measures only netdsl.
Set NETDSL_TEST_DATA to a folder whose `csv/` holds the tables named in `REAL` to include those.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

# pandas and scikit-learn are imported only for `scores`, since a child's peak memory starts from its parent's.

LEAD_TO_KEEP = 1.4  # points: the mean lead over all of the tables, with the default options

# file: target, task, columns to drop, how pandas reads it
REAL = {
    "abalone": (8, "regression", [], {"header": None}),
    "iris": ("species", "classification", [], {}),
    "mpg": ("mpg", "regression", ["name"], {}),
    "penguins": ("species", "classification", ["year"], {}),
    "titanic": ("survived", "classification", ["alive"], {}),
    "wine": (13, "classification", [], {"header": None}),
    "winequality-red": ("quality", "classification", [], {"sep": ";"}),
}

PEER = """
import sys
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

task, activation, width, epochs, seed = *sys.argv[1:3], *map(int, sys.argv[3:])
train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
columns = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
)
kind = MLPClassifier if task == "classification" else MLPRegressor
mlp = kind(hidden_layer_sizes=[width], activation=activation.replace("sigmoid", "logistic"), max_iter=epochs,
           random_state=seed)
if task == "regression":
    mlp = TransformedTargetRegressor(mlp, transformer=StandardScaler())
model = make_pipeline(columns, mlp).fit(train.drop(columns="target"), train["target"])
print(model.score(test.drop(columns="target"), test["target"]))
"""

# Prints the seconds that a statement takes and the process's peak memory in MB.
PROBE = """
import resource, sys, time
import numpy, netdsl, netdsl.data
start = time.perf_counter()
exec(sys.argv[1])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - start, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def tables():
    """Each as a name, a task and a data frame with a column `target`."""
    import pandas as pd
    from sklearn import datasets

    if folder := os.environ.get("NETDSL_TEST_DATA"):
        for name, (target, task, dropped, reading) in REAL.items():
            frame = pd.read_csv(Path(folder, "csv", f"{name}.csv"), **reading).drop(columns=dropped)
            yield name, task, frame.rename(columns=lambda c, target=target: "target" if c == target else f"_{c}")
    made = {
        "breast cancer": ("classification", datasets.load_breast_cancer(return_X_y=True)),
        "digits": ("classification", datasets.load_digits(return_X_y=True)),
        "diabetes": ("regression", datasets.load_diabetes(return_X_y=True)),
        "moons": ("classification", datasets.make_moons(1000, noise=0.25, random_state=0)),
        "clusters": (
            "classification",
            datasets.make_classification(3000, 20, n_informative=8, n_classes=4, random_state=0),
        ),
        "friedman 1": ("regression", datasets.make_friedman1(2000, noise=1, random_state=0)),
        "friedman 3": ("regression", datasets.make_friedman3(1000, noise=0.1, random_state=0)),
        "circles": ("classification", datasets.make_circles(400, noise=0.15, factor=0.6, random_state=0)),
        "hastie": ("classification", datasets.make_hastie_10_2(4000, random_state=0)),
        "blobs": ("classification", datasets.make_blobs(500, 6, centers=5, cluster_std=5, random_state=0)),
        "friedman 2": ("regression", datasets.make_friedman2(300, noise=50, random_state=0)),
        "sparse": ("regression", datasets.make_sparse_uncorrelated(200, random_state=0)),
        "linear": ("regression", datasets.make_regression(10_000, 40, noise=50, random_state=0)),
    }
    for name, (task, (X, y)) in made.items():
        yield name, task, pd.DataFrame(X).add_prefix("x").assign(target=y)


def timed(arguments, folder):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - start


def one_seed(name, frame, task, seed, options, folder, cache):
    """A score and the seconds taken: for netdsl, and for each of the peer's two settings."""
    from sklearn.model_selection import train_test_split

    classes = frame["target"] if task == "classification" else None
    train, test = train_test_split(frame, test_size=0.15, random_state=seed, stratify=classes)
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    (folder / "table.net").write_text(
        f"network table = _-{options.width}-_: hidden={options.activation}\n"
        f'data "train.csv": target=target, task={task}, test="test.csv"\n'
    )
    printed, seconds = timed(["-m", "netdsl", "train", "table.net", "--seed", seed, "--json"], folder)
    scores = json.loads(printed)["test"]
    score = scores["accuracy"] if task == "classification" else 1 - scores["rmse"] ** 2 / test["target"].var(ddof=0)
    if (key := f"{name}, {options.width} {options.activation}, seed {seed}") not in cache:
        peers = [timed(["-c", PEER, task, options.activation, options.width, n, seed], folder) for n in (200, 2000)]
        cache[key] = [(float(printed), seconds) for printed, seconds in peers]
    return [(score, seconds), *cache[key]]


def compare_scores(options, folder):
    print("| table | score | netdsl | peer, 200 | peer, 2,000 | lead, points | netdsl, s | peer, s | times as fast |")
    print("|---|---|---|---|---|---|---|---|---|")
    saved, mean_leads, behind = options.peer_cache, [], []
    cache = json.loads(saved.read_text()) if saved and saved.exists() else {}
    for name, task, frame in tables():
        if options.only and name not in options.only:
            continue
        runs = np.array([one_seed(name, frame, task, seed, options, folder, cache) for seed in range(options.seeds)])
        if saved:
            saved.write_text(json.dumps(cache))
        scores, (ours, *theirs) = runs.mean(axis=0).T
        leads = 100 * (runs[:, 0, 0] - runs[:, 1 + scores[1:].argmax(), 0])
        cells = [name, "accuracy" if task == "classification" else "R²", *(f"{score:.3f}" for score in scores)]
        lead, error = leads.mean(), leads.std(ddof=1) / len(leads) ** 0.5
        mean_leads.append(lead)
        behind += [name] * bool(lead < -2 * error - 1e-9)
        cells.append(f"{lead:+z.1f} ± {error:.1f}")
        cells += [f"{ours:.2f}", f"{min(theirs):.2f}", f"{min(theirs) / ours:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    lead = round(float(np.mean(mean_leads)), 1)
    print(
        f"\nThe mean lead over {len(mean_leads)} tables is {lead:+.1f} points, and must be at least {LEAD_TO_KEEP:+}."
    )
    print(f"Behind by more than two standard errors: {', '.join(behind) or 'none'}.")
    if len(mean_leads) < len(REAL) + sum(name not in REAL for name, *_ in tables()):
        print("The bar is for all of the tables, and some were left out.")
    else:
        print("The bar is met." if lead >= LEAD_TO_KEEP and not behind else "The bar is NOT met.")


def compare_loading(options, folder):
    make = f"""
values = numpy.random.default_rng(0).normal(size=({options.rows}, 20))
values[:, -1] += values[:, 0] * values[:, 1]
numpy.savetxt("big.csv", values, "%.6f", ",", header=",".join(f"c{{i}}" for i in range(20)), comments="")
"""
    timed(["-c", PROBE, make], folder)
    network = """netdsl.parse('network big = _-16-_\\ndata "big.csv": target=c19\\ntrain adam: epochs=1', folder=".")"""
    jobs = {
        "`numpy.loadtxt`": "numpy.loadtxt('big.csv', delimiter=',', skiprows=1)",
        "read": "netdsl.data.read_table('big.csv')",
        "read, split and encode": f"network = {network}; netdsl.data.prepare(network, network.steps[0])",
        "all that and an epoch of training": f"netdsl.Model({network}).fit()",
    }
    print(f"{options.rows:,} rows of 20 columns. The memory target is {3 * options.rows * 80 / 2**20 + 300:.0f} MB.\n")
    print("| job | seconds | against `loadtxt` | peak MB |\n|---|---|---|---|")
    reference = None
    for name, job in jobs.items():
        seconds, peak = np.min([np.array(timed(["-c", PROBE, job], folder)[0].split(), float) for _ in range(3)], 0)
        reference = reference or seconds
        print(f"| {name} | {seconds:.2f} | {seconds / reference:.2f} | {peak:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["scores", "load"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--activation", choices=["relu", "tanh", "sigmoid"], default="tanh")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--peer-cache", type=Path, metavar="FILE")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (compare_scores if options.what == "scores" else compare_loading)(options, Path(folder))


if __name__ == "__main__":
    main()
