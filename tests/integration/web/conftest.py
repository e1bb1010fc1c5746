import pytest

from tests.integration.web.bakery import Bakery


@pytest.fixture
def bakery(rig):
    return Bakery(rig)
