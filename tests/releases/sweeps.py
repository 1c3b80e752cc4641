"""Runs the real command on stand-ins. One run holds many cells, and each test looks at a few."""

import os
import subprocess
import sys
from itertools import count

from matrix.results.store import cell_folder, open_run
from tests.support import standin

_numbers = count()


class Sweep:
    """`targets` maps names to the keywords of `standin.target`; `tables` are the rest of a sweep file."""

    def __init__(self, folder, targets, *flags, **tables):
        self.targets = {name: standin.target(folder, host=name, **keywords) for name, keywords in targets.items()}
        self.out, path = folder / f"run-{next(_numbers)}", folder / "sweep.toml"
        lines = (f"{key} = {standin.toml(value)}\n" for key, value in {**tables, "targets": self.targets}.items())
        path.write_text("".join(lines), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-m", "matrix", "run", path, "--out", self.out, "--json", *flags],
            env=os.environ | {"TRTMATRIX_CACHE": str(folder / "cache")},
            capture_output=True,
            text=True,
        )
        assert done.stdout and "Traceback" not in done.stderr, done.stderr
        self.status, self.stored = done.returncode, open_run(self.out)

    def cell(self, target, **key):
        (cell,) = self.cells(target=target, **key)
        return cell

    def cells(self, **key):
        return [cell for cell in self.stored.run.cells if all(getattr(cell, name) == key[name] for name in key)]

    def probed(self, target):
        return next(found for found in self.stored.run.targets if found.name == target)

    def layers(self, cell):
        return self.stored.layers(cell)

    def file(self, cell, name):
        return self.out / cell_folder(cell.key) / name

    def events(self, target, kind):
        return standin.events(self.targets[target], kind)

    def builds(self, target, *options):
        """What TensorRT was asked, in the builds that had all of these options."""
        return [build for build in self.events(target, "build") if set(options) <= set(build["options"])]

    def misuses(self):
        return [(name, event["message"]) for name in self.targets for event in self.events(name, "misuse")]


def releases(*names, **keywords):
    return {name: {"release": name, **keywords} for name in names}


def only(key, **targets):
    """Exclusions that keep each variant or model to the targets named for it, out of `everywhere`."""
    everywhere = set(targets.pop("everywhere"))
    unwanted = {name: sorted(everywhere - set(kept)) for name, kept in targets.items()}
    return [{key: name, "target": others} for name, others in unwanted.items() if others]


def expect(cell, status, words=""):
    assert cell.status == status and words in cell.message, f"{cell.key} is {cell.status}: {cell.message}"
    return cell


def notices(cell):
    return {notice.kind for notice in cell.notices}
