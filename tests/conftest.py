import os
from pathlib import Path

import pytest
from hypothesis import settings

from forwhom.core.flags import naming_flags

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def messages_as_written():
    """Tests match messages by their flags. The rewording for Python has tests of its own."""
    with naming_flags():
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference figures that are not ours to ship."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared")
    return folder
