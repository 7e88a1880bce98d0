import pytest
from unit_graphs import compare


# In the last two, a link inside a layer reaches only its first units, which few graphs have.
@pytest.mark.parametrize("seed", [*range(30), 113, 135])
def test_both_engines_agree_with_a_walk_of_the_graph(seed):
    compare(seed)
