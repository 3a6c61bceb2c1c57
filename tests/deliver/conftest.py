import pytest

from tests.support.memory_sink import MemorySink, rig_of


@pytest.fixture
def rig(logs):
    with rig_of(logs) as rig:
        yield rig


@pytest.fixture
def sink():
    return MemorySink()
