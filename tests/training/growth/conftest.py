import pytest

import netdsl


@pytest.fixture
def model_of():
    def build(text, engine="native", seed=0, precision="float64"):
        return netdsl.Model(netdsl.parse(text), seed=seed, precision=precision, engine=engine)

    return build
