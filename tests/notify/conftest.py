from contextlib import ExitStack, closing

import pytest
from structlog.testing import capture_logs

from tests.support.hook import Hook


@pytest.fixture
def make_hook():
    with ExitStack() as hooks:
        yield lambda *arguments, **keywords: hooks.enter_context(closing(Hook(*arguments, **keywords)))


@pytest.fixture
def hook(make_hook):
    return make_hook()


@pytest.fixture
def lines():
    with capture_logs() as lines:
        yield lines
