import pytest
from unit_graphs import compare


@pytest.mark.parametrize("seed", range(30))
def test_both_engines_agree_with_a_walk_of_the_graph(seed):
    compare(seed)
