import pytest

import netdsl


@pytest.fixture
def build():
    """A float64 model from the statements between a network's braces."""

    def model(body, engine="native", seed=0, before=""):
        text = f"{before}\nnetwork net {{\n" + body.replace(";", "\n") + "\n}"
        return netdsl.Model(netdsl.parse(text), seed=seed, precision="float64", engine=engine)

    return model
