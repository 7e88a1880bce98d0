import pandas as pd
import pytest

import netdsl
from netdsl import data
from netdsl.files import shipped


@pytest.fixture
def penguins():
    return pd.read_csv(shipped("specs") / "penguins.csv")


@pytest.fixture
def prepare():
    """Run a spec's `data` statement, on a data frame or a file if one is given."""

    def prepare(spec, source=None, folder=None, **options):
        network = netdsl.parse(spec, folder=folder or shipped("specs"))
        return data.prepare(network, network.steps[0], source, **options)

    return prepare


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return data.read_table(tmp_path / "t.csv", **options)

    return read
