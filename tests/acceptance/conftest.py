import os

import pytest


@pytest.fixture
def executable():
    """The `fieldq` to run. The installation tests set it to one outside the checkout."""
    path = os.environ.get("FIELDQ_TEST_EXECUTABLE")
    return path and [path]
