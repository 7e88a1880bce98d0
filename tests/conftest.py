import os
from pathlib import Path

import pytest


@pytest.fixture(params=["native", "numpy"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def reference_data():
    """The folder of reference data sets that may not be shipped."""
    folder = os.environ.get("NETDSL_TEST_DATA")
    if not folder:
        pytest.skip("set NETDSL_TEST_DATA to the folder of reference data sets")
    return Path(folder)
