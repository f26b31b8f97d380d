import pytest

from forwhom.cli import main


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The output folder of `forwhom demo`."""
    out = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--out", str(out)]) == 0
    return out
