import os
import shutil
from pathlib import Path

import pytest
from engines import verifying


@pytest.fixture(scope="session", autouse=True)
def verified_programs():
    with verifying():
        yield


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


@pytest.fixture(scope="module")
def tab():
    """A page of a real browser, with no network."""
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not chromium:
        pytest.skip("needs Chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet).new_page(has_touch=True, offline=True)
