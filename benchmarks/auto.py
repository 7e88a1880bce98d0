"""`auto` against default CatBoost on tables, and against naive and linear forecasts on series, over three splits.

    python -m benchmarks.auto                                 # everything, with the three bars
    python -m benchmarks.auto --only concrete air_passengers  # some of the tables and series
    python -m benchmarks.auto --peer-cache FOLDER             # keeps CatBoost's scores and times for later runs

It needs the `peers` extra, and the files in NETDSL_TEST_DATA. Both sides run on one thread, learn the same four fifths
of a table, and are timed in CPU seconds from a data frame to predictions. Each of netdsl's runs compiles afresh.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
import warnings
from statistics import fmean, geometric_mean

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy reads it

import numpy as np

import netdsl
from benchmarks import auto_series, auto_tables
from benchmarks.timing import heading, row

SPLITS = 3
LEAD, TIME_SHARE, COVERAGE = 0.3, 0.5, (85, 95)  # the bars


def one_split(name, seed, no_copies):
    """Points, CPU seconds, and for a quantity the percent of the test rows that 90% intervals cover."""
    task, frame = auto_tables.table(name)
    train, test = auto_tables.split(frame, task, seed, no_copies)
    started = time.process_time()
    model = netdsl.load("auto", seed=seed)
    model.fit(train, target="target", task=task, split=[0.85, 0.15, 0])
    answers = model.predict(test.drop(columns="target"))
    result = auto_tables.points(task, test["target"], answers), time.process_time() - started
    if task == auto_tables.CLASSES:
        return *result, np.nan
    model = netdsl.load("auto", seed=seed)  # intervals come from a test part of its own, as in the default split
    model.fit(train, target="target", task=task)
    bounds = model.answers(test.drop(columns="target"), interval=0.9)
    return *result, 100 * test["target"].between(bounds["target.low"], bounds["target.high"]).mean()


def with_no_compiled_code(name, seed, no_copies):
    """In a process of its own, which starts from this one's imports."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NETDSL_CACHE"] = folder
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(one_split, (name, seed, no_copies))


def compare_tables(names, no_copies, cache):
    netdsl.load("auto").fit(np.eye(20), np.arange(20.0))  # imports are not timed, on either side
    heading("table", "tuned on", "`auto`", "CatBoost", "lead", "covered, %", "`auto`, s", "CatBoost, s")
    leads, shares, coverages = {}, [], {}
    for name in names:
        ours, seconds, covered = np.mean(
            [with_no_compiled_code(name, seed, no_copies) for seed in range(SPLITS)], axis=0
        )
        theirs, their_seconds = np.mean(
            [auto_tables.catboost(name, seed, no_copies, cache) for seed in range(SPLITS)], axis=0
        )
        leads[name] = ours - theirs
        shares.append(seconds / their_seconds)
        coverages |= {} if np.isnan(covered) else {name: covered}
        cells = f"{ours:.1f}", f"{theirs:.1f}", f"{leads[name]:+z.1f}", f"{covered:.1f}".replace("nan", "")
        row(name, "yes" * (name in auto_tables.TUNED), *cells, f"{seconds:.2f}", f"{their_seconds:.2f}")
    lead, share = fmean(leads.values()), geometric_mean(shares)
    print(f"\nThe mean lead over {len(leads)} tables is {lead:+.2f} points: {verdict(lead >= LEAD)} {LEAD:+}.")
    if unseen := [lead for name, lead in leads.items() if name not in auto_tables.TUNED]:
        print(f"Over the {len(unseen)} that it was not tuned on, it is {fmean(unseen):+.2f}.")
    print(f"It takes {share:.2f} of CatBoost's time, as a geometric mean: {verdict(share <= TIME_SHARE)} {TIME_SHARE}.")
    if coverages:
        low, high = min(coverages.values()), max(coverages.values())
        is_met = COVERAGE[0] <= low and high <= COVERAGE[1]
        print(f"90% intervals cover {low:.1f}% to {high:.1f}%: {verdict(is_met)} {COVERAGE[0]}% to {COVERAGE[1]}%.\n")


def compare_series(names):
    heading("series", "tuned on", "`auto`", "seasonal naive", "autoregression")
    results = []
    for name in names:
        results.append(np.mean([auto_series.errors(name, end) for end in auto_series.ENDS], axis=0))
        row(name, "yes" * (name in auto_series.TUNED), *(f"{error:.3g}" for error in results[-1]))
    ours, naive, linear = np.transpose(results)
    wins, share = int((ours < naive).sum()), geometric_mean(ours / linear)
    print(f"\nIt beats the seasonal naive forecast on {wins} of {len(names)}: {verdict(wins == len(names))} all.")
    print(f"Its error is {share:.2f} of the autoregression's, as a geometric mean: {verdict(share < 1)} 1.")


def verdict(is_met):
    return "it meets the bar of" if is_met else "it does NOT meet the bar of"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    everything = [*auto_tables.NAMES, *auto_series.SERIES]
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=everything, default=everything)
    parser.add_argument("--peer-cache", metavar="FOLDER")
    parser.add_argument("--no-copies", action="store_true", help="score no test row that is a copy of a training row")
    options = parser.parse_args()
    if "NETDSL_TEST_DATA" not in os.environ:
        parser.error("set NETDSL_TEST_DATA to the folder that holds the tables and the series")
    warnings.simplefilter("ignore", netdsl.Warning)
    if tables := [name for name in options.only if name in auto_tables.NAMES]:
        compare_tables(tables, options.no_copies, options.peer_cache)
    if series := [name for name in options.only if name in auto_series.SERIES]:
        compare_series(series)
    if options.only != everything:
        print("The bars are for all of the tables and series, and some were left out.")


if __name__ == "__main__":
    main()
