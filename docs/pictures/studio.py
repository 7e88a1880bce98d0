"""Takes the manual's screenshot of the studio, in Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

command = [sys.executable, "-m", "netdsl", "studio", "--port", "0", "--no-browser"]
with (
    tempfile.TemporaryDirectory() as folder,
    subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
    sync_playwright() as playwright,
):
    try:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=1.5)
        page.goto(server.stdout.readline())
        page.click("#run")
        page.wait_for_selector("body[data-state=ended]", timeout=120_000)
        page.click("#example")
        page.mouse.move(0, 0)
        page.wait_for_timeout(5000)  # for the last plots
        page.screenshot(path=Path(__file__).with_suffix(".png"))
    finally:
        server.terminate()
