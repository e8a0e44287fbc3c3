import pytest

from support.agents import Shop


@pytest.fixture
def shop():
    return Shop()
