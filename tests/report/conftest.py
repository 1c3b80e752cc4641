import pytest

from tests.report import synthetic


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A stored run with one of every kind of trouble."""
    return synthetic.lab(tmp_path_factory.mktemp("runs") / "tonight")


@pytest.fixture(scope="session")
def healthy_lab(lab):
    """The same cells a day earlier, when all passed in half the time."""
    return synthetic.lab(lab.folder.parent / "last-night", {}, "2027-01-04T09:30:00+00:00", pace=0.5)
