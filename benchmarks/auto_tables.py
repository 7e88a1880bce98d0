"""The tables that `auto` is compared on, their splits, and CatBoost's results on them."""

import json
import os
import time
from pathlib import Path

import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

CLASSES, QUANTITY = "classification", "regression"
# name: the file in NETDSL_TEST_DATA, its target, the task, columns to drop, how pandas reads it
FILES = {
    "abalone": ("csv/abalone.csv", 8, QUANTITY, [], {"header": None}),
    "ames": ("tables/ames.csv.gz", "Sale_Price", QUANTITY, [], {}),
    "anneal": ("tables/anneal.csv.gz", "class", CLASSES, [], {}),
    "california": ("tables/california.csv.gz", "medianHouseValue", QUANTITY, [], {}),
    "concrete": ("tables/concrete.csv.gz", "compressive_strength", QUANTITY, [], {}),
    "credit_g": ("tables/credit_g.csv.gz", "class", CLASSES, [], {}),
    "spambase": ("tables/spambase.csv.gz", "class", CLASSES, [], {}),
    "titanic": ("csv/titanic.csv", "survived", CLASSES, ["alive"], {}),
    "winequality": ("csv/winequality-red.csv", "quality", QUANTITY, [], {"sep": ";"}),
    "heart": ("tables/heart.csv.gz", "num", CLASSES, [], {}),
    "iris": ("csv/iris.csv", "species", CLASSES, [], {}),
    "mpg": ("csv/mpg.csv", "mpg", QUANTITY, ["name"], {}),
    "penguins": ("csv/penguins.csv", "species", CLASSES, ["year"], {}),
    "wine": ("csv/wine.csv", 13, CLASSES, [], {"header": None}),
    "sonar": ("sonar/sonar.all-data", 60, CLASSES, [], {"header": None}),
    "hotel_rates": ("tables/hotel_rates.csv.gz", "avg_price_per_room", QUANTITY, ["arrival_date"], {}),
    "adult": ("tables/adult.csv.gz", "income", CLASSES, [], {}),
    "letter": ("tables/letter.csv.gz", "class", CLASSES, [], {}),
}
BUNDLED = {"breast_cancer": (datasets.load_breast_cancer, CLASSES), "diabetes": (datasets.load_diabetes, QUANTITY)}
NAMES = [*FILES, *BUNDLED]
TUNED = NAMES[:9]  # the settings of `auto` were chosen on validation rows of these, and the others played no part


def table(name):
    """The task, and a data frame with a column `target`."""
    if name in BUNDLED:
        load, task = BUNDLED[name]
        X, y = load(return_X_y=True)
        return task, pd.DataFrame(X).add_prefix("x").assign(target=y)
    file, target, task, dropped, reading = FILES[name]
    frame = pd.read_csv(Path(os.environ["NETDSL_TEST_DATA"], file), **reading).drop(columns=dropped)
    return task, frame.rename(columns=lambda column: "target" if column == target else f"_{column}")


def split(frame, task, seed, no_copies=False):
    """Four fifths to learn from, and a fifth to test on; with `no_copies`, less the rows that are among the former."""
    classes = frame["target"] if task == CLASSES else None
    train, test = train_test_split(frame, test_size=0.2, random_state=seed, stratify=classes)
    learnt, tested = (pd.util.hash_pandas_object(part, index=False) for part in (train, test))
    return train, test[~tested.isin(learnt)] if no_copies else test


def points(task, truth, answers):
    """Accuracy or R², in percent."""
    if task == CLASSES:
        return 100 * float((truth.astype(str).to_numpy() == answers.astype(str).ravel()).mean())
    return 100 * float(1 - ((truth.to_numpy() - answers) ** 2).mean() / truth.var(ddof=0))


def catboost(name, seed, no_copies=False, cache=None):
    """Its points and CPU seconds, with default settings on one thread. `cache` is a folder that keeps them."""
    kept = cache and Path(cache, f"{name}-{seed}{'-no-copies' * no_copies}.json")
    if kept and kept.exists():
        return json.loads(kept.read_text())
    from catboost import CatBoostClassifier, CatBoostRegressor

    task, frame = table(name)
    words = [column for column in frame.select_dtypes(exclude="number") if column != "target"]
    frame[words] = frame[words].astype(object).fillna("?").astype(str)
    train, test = split(frame, task, seed, no_copies)
    kind = CatBoostClassifier if task == CLASSES else CatBoostRegressor
    started = time.process_time()
    model = kind(thread_count=1, random_seed=seed, verbose=False, allow_writing_files=False, cat_features=words)
    answers = model.fit(train.drop(columns="target"), train["target"]).predict(test.drop(columns="target"))
    result = [points(task, test["target"], answers), time.process_time() - started]
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(result))
    return result
