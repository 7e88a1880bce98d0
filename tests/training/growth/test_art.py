from fractions import Fraction

import numpy as np
import pytest

import netdsl

SORTER = "network sorter {\n input x[_]\n output category: winner\n x -> category\n}"
PATTERNS = np.array([[int(bit) for bit in word] for word in ("110000", "111000", "000011", "000111", "111100")])


def search(prototypes, x, vigilance):
    """The search as the paper tells it, in exact fractions."""
    order = sorted(
        range(len(prototypes)), key=lambda j: -Fraction(int(x @ prototypes[j]), int(1 + prototypes[j].sum()))
    )
    return next((j for j in order if Fraction(int(x @ prototypes[j]), int(x.sum())) >= Fraction(str(vigilance))), None)


@pytest.mark.parametrize(
    ("vigilance", "categories", "prototypes"), [(0.3, [0, 0, 1, 1, 0], [0, 2]), (0.7, [0, 1, 2, 3, 1], [0, 1, 2, 3])]
)
def test_vigilance_decides_the_categories(model_of, engine, vigilance, categories, prototypes):
    model = model_of(SORTER, engine)
    history = model.fit(PATTERNS, method="art", vigilance=vigilance)
    assert model.predict(PATTERNS).tolist() == np.eye(len(prototypes))[categories].tolist()
    assert model.weights("x", "category").tolist() == PATTERNS[prototypes].tolist()
    assert (history.epochs, history.loss[-1]) == (2, 0)


@pytest.mark.parametrize("vigilance", [0.5, 0.6, 0.75])
def test_random_patterns_follow_the_search_exactly(model_of, engine, vigilance):
    patterns = (np.random.default_rng(1).random((90, 21)) < 0.4).astype(int)
    prototypes = []
    for x in patterns[:60]:
        if (found := search(prototypes, x, vigilance)) is None:
            prototypes.append(x)
        else:
            prototypes[found] = prototypes[found] & x
    model = model_of(SORTER, engine, precision="float32")
    model.fit(patterns[:60], method="art", vigilance=vigilance, epochs=1)
    assert model.weights("x", "category").tolist() == np.array(prototypes).tolist()
    answers = [int(row.argmax()) if row.any() else None for row in model.predict(patterns)]
    assert answers == [search(prototypes, x, vigilance) for x in patterns]


def test_a_second_fit_keeps_the_categories_and_adds_more(model_of, tmp_path):
    model = model_of(SORTER)
    model.fit(PATTERNS[:2], method="art")
    model.save(tmp_path / "art.safetensors")
    model = netdsl.load(tmp_path / "art.safetensors")
    model.fit(PATTERNS[2:], method="art")
    assert model.weights("x", "category").tolist() == PATTERNS[:4].tolist()


def test_the_limit_holds_and_blank_inputs_join_nothing(model_of, engine):
    model, patterns = model_of(SORTER, engine), np.vstack([PATTERNS, np.zeros(6)])
    notes = " ".join(model.fit(patterns, method="art", limit=2).notes)
    assert model.predict(patterns).sum(axis=1).tolist() == [1, 1, 0, 0, 1, 0]
    assert "left 2 examples out" in notes and "no category holds 1 example" in notes


def test_a_table_of_bits_is_not_scaled(model_of, tmp_path):
    np.savetxt(tmp_path / "bits.csv", PATTERNS, "%d", ",", header="a,b,c,d,e,f", comments="")
    model = model_of(SORTER + "\ntrain art")
    model.fit(tmp_path / "bits.csv", split="none")
    assert model.predict(tmp_path / "bits.csv").argmax(axis=1).tolist() == [0, 1, 2, 3, 1]


def test_inputs_must_be_bits(model_of):
    with pytest.raises(netdsl.Error, match="an input is 0.5"):
        model_of(SORTER).fit(PATTERNS / 2, method="art")
