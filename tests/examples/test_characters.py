import numpy as np

from examples import characters
from examples.measures import Setting


def test_letters_have_their_lit_pixels():
    assert characters.trained(0).state.prepared().train.inputs.sum(axis=1).tolist() == [52, 40, 28, 48, 28]


def test_schedule_ends_where_its_last_tolerance_would():
    assert np.array_equal(characters.trained(0).parameters, characters.trained(0, tolerance=0.01).parameters)


def test_noise_is_withstood_hardening_helps_and_lesions_degrade_gracefully():
    rows = {row.measure: row for row in characters.results(Setting(quick=True))}
    assert all(row.met for row in rows.values())
    shifted = rows["shifted by up to a pixel"]
    assert float(shifted.more["hardened"].rstrip("%")) > 97 > 100 * shifted.value
    lesions = [row.value for measure, row in rows.items() if "units off" in measure]
    assert lesions == sorted(lesions, reverse=True) and lesions[0] == 1 and lesions[-1] == 0.2
