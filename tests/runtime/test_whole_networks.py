import pytest
from whole_networks import compare


@pytest.mark.parametrize("seed", range(40))
def test_both_engines_agree_with_the_oracle(seed):
    compare(seed)
