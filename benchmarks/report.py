"""How long a report takes to write and to open, and how large it gets. It needs Chromium on the PATH.

Each page is written by a fresh process, so the report's imports and the compiling of its templates count. What any
command has loaded before then does not: the records, the store and pydantic.
"""

import compileall
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from tests.report import synthetic  # noqa: E402

WRITE = """
import sys, time
from pathlib import Path
from matrix.results.store import open_run
stored = open_run(Path(sys.argv[1]))
wall, cpu = time.perf_counter(), time.process_time()
from matrix.report.html import write_report
write_report([stored], stored.folder / "report.html")
print(time.perf_counter() - wall, time.process_time() - cpu)
"""

# Cells, targets, blocks of two layers, lines of log, and the goal for writing in seconds.
SIZES = {
    "20 cells": (20, 2, 5, 60, 0.1),
    "200 cells": (200, 5, 15, 60, 0.5),
    "5,000 cells, 10 targets": (5000, 10, 15, 60, 3),
    "5,000 cells, 100 targets": (5000, 100, 2, 60, 3),
    "8 engines of 5,000 layers, 20 MB logs": (8, 4, 2500, 500_000, 3),
}


def write(folder: Path) -> tuple[float, float]:
    """The best of three, in seconds of wall and CPU time."""
    outputs = (subprocess.check_output([sys.executable, "-c", WRITE, folder], cwd=ROOT) for _ in range(3))
    walls, cpus = zip(*(map(float, output.split()) for output in outputs), strict=True)
    return min(walls), min(cpus)


def browse(browser: Browser, report: Path) -> list[float]:
    """Seconds until the page is drawn (wall, then CPU), until all is compared with the baseline, and to open a row."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    metrics = page.context.new_cdp_session(page)
    metrics.send("Performance.enable", {"timeDomain": "threadTicks"})
    drawn = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
    start = time.perf_counter()
    page.goto(report.as_uri())
    page.evaluate(drawn)
    times = [time.perf_counter() - start]
    times += [
        each["value"] for each in metrics.send("Performance.getMetrics")["metrics"] if each["name"] == "ProcessTime"
    ]
    page.wait_for_function("() => document.getElementById('tools').ariaBusy === 'false'")
    times.append(time.perf_counter() - start)
    start = time.perf_counter()
    page.evaluate("document.querySelector('#tactics tbody th a').click()")
    page.wait_for_function("() => document.getElementById('panel').open")
    page.evaluate(drawn)
    times.append(time.perf_counter() - start)
    page.close()
    return times


def main() -> None:
    compileall.compile_dir(ROOT / "matrix", quiet=1)  # as an installed package is
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        browser.new_page().set_content("A browser's first page waits for its start.")
        for name, (cells, targets, blocks, lines, goal) in SIZES.items():
            with tempfile.TemporaryDirectory() as folder:
                log = "[V] [TRT] Tactic: 0x1234 Time: 0.0123 ms\n" * lines
                report = synthetic.large(Path(folder), cells, targets, blocks, log).folder / "report.html"
                wall, cpu = write(report.parent)
                opened, open_cpu, compared, panel = browse(browser, report)
                print(
                    f"{name}: {report.stat().st_size / 1e6:.2f} MB\n"
                    f"  written in {wall:.3f} s, with {cpu:.3f} s of CPU (goal {goal} s)\n"
                    f"  opens in {opened:.2f} s, with {open_cpu:.2f} s of CPU (goal 2 s)\n"
                    f"  all compared by {compared:.2f} s; a row side by side in {panel:.2f} s"
                )


if __name__ == "__main__":
    main()
