from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def new_cache(rtx):
    """Makes a cache that is empty but for the installed environments, which all tests share."""
    environments = Path(rtx("")["env"]["TRTMATRIX_CACHE"])

    def make(folder):
        folder.mkdir()
        for name in ("environments", "locks"):
            (environments / name).mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(environments / name)
        return str(folder)

    return make
