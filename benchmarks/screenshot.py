"""A picture of a run's report, for the README. It needs Chromium on the PATH."""

import argparse
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from matrix.report.html import write_report
from matrix.results.store import open_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path, help="the PNG file")
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument(
        "--through", default="status", choices=["status", "accuracy", "tactics", "latency", "environment"]
    )
    parser.add_argument("--open", metavar="CELL[,CELL]", help="show this cell's panel: the part of its link after #")
    parser.add_argument("--dark", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        write_report([open_run(given.run)], report)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(
            viewport={"width": given.width, "height": 1000},
            device_scale_factor=1.5,
            color_scheme="dark" if given.dark else "light",
        )
        page.goto(f"{report.as_uri()}#{given.open or ''}")
        page.wait_for_selector("#tools[aria-busy=false]")
        if given.open:
            page.wait_for_selector("#panel[open]")
            page.screenshot(path=given.out)
        else:
            bottom = page.locator(f"#{given.through}").evaluate("section => section.getBoundingClientRect().bottom")
            clip = {"x": 0, "y": 0, "width": given.width, "height": bottom + 14}
            page.screenshot(path=given.out, full_page=True, clip=clip)


if __name__ == "__main__":
    main()
