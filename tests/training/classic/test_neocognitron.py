"""The Neocognitron, made of windows, pools, formulas and rules."""

import numpy as np
import pytest

S_CELL = "activation s_cell(e, i, r) = r * relu((1 + e) / (1 + r / (1 + r) * i) - 1)"


def stage(n, source, side, depth, field, planes, r, q, pad="same"):
    """A teacher's input names the plane that learns, at its middle cell."""
    c, middle = 1 / (field * field * depth), (np.arange(side * side) == side * side // 2).reshape(side, side, 1) * 1
    return f"""
        input  teacher{n}[{planes}]
        hidden power{n}[_, _, {depth}] = {source} * {source}
        hidden v{n}[_, _, 1]: activation=sqrt(net), bias=none
        hidden e{n}[_, _, {planes}], i{n}[_, _, {planes}]: linear, bias=none
        hidden s{n}[_, _, {planes}] = s_cell(e{n}, i{n}, {r})
        hidden seed{n}[{side}, {side}, {planes}] = teacher{n} * {np.repeat(middle, planes, 2).tolist()}
        power{n} -> v{n}: window({field}, {field}, pad={pad}), weights={c}, frozen
        {source} -> e{n}: window({field}, {field}, pad={pad}), weights=0, rule={q * c} * seed{n} * pre
        v{n} -> i{n}: window(1, 1), weights=0, rule={q} * seed{n} * pre
    """


def test_a_cell_answers_only_to_the_bar_that_it_learnt(build, engine):
    body = "input u[3, 3, 1]" + stage(1, "u", 1, 1, 3, 1, r=2, q=10, pad=0) + "output y = sum(s1)"
    model, bar = build(body, engine, before=S_CELL), np.outer([0, 1, 0], [1, 1, 1])
    model.fit([[*bar.flat, 1]], method="rules", epochs=1)
    assert model.predict([[*bar.flat, 0], [*bar.T.flat, 0]]).ravel() == pytest.approx([0.689655, 0], abs=5e-7)


def letters(size):
    t, ell, plus = np.zeros((3, size, size))
    t[0] = t[:, size // 2] = ell[-1] = ell[:, 0] = plus[size // 2] = plus[:, size // 2] = 1
    return [t, ell, plus, np.maximum(np.eye(size), np.eye(size)[::-1])]


def rows(pictures, first=0, second=0, shift=(0, 0)):
    images = [np.roll(np.pad(picture, (19 - len(picture)) // 2), shift, (0, 1)).ravel() for picture in pictures]
    return np.hstack([images, first * np.eye(4), second * np.eye(4)])


def test_letters_are_known_in_any_place_and_at_other_sizes(build):
    # The first stage looks one cell past each edge, so that the pool after it is again 19 x 19.
    body = "input u[19, 19, 1]" + stage(1, "u", 21, 1, 3, 4, r=2, q=1e4, pad=2)
    body += "hidden c1[_, _, 4]: softsign; s1 -> c1: pool(3, 3, stride=1)" + stage(2, "c1", 19, 4, 9, 4, r=4, q=1e4)
    model = build(body + "output c2[4]: softsign; s2 -> c2: pool(all)", before=S_CELL)
    bar = np.outer([0, 1, 0], [1, 1, 1])
    model.fit(rows([bar, bar.T, np.eye(3), np.eye(3)[::-1]], first=1), method="rules", epochs=1)
    model.fit(rows(letters(7), second=1), method="rules", epochs=1)
    shifted = [rows(letters(7), shift=(down, right)) for down in range(-3, 4) for right in range(-3, 4)]
    outputs = model.predict(np.vstack([*shifted, rows(letters(5)), rows(letters(9))]))
    assert outputs.argmax(axis=1).tolist() == [0, 1, 2, 3] * 51 and (outputs.max(axis=1) > 0).all()
