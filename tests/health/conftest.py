from contextlib import ExitStack, closing

import pytest

from tests.support.hook import Hook
from tests.support.jobs import idle_process


@pytest.fixture
def hook():
    with closing(Hook()) as hook:
        yield hook


@pytest.fixture
def trainer():
    with ExitStack() as running:
        yield lambda *arguments, **keywords: running.enter_context(idle_process(*arguments, **keywords))
