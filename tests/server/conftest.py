"""Connections that a test holds open."""

import resource
import socket
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from tests.support.clients import PIECE
from tests.support.process import TIMEOUT


@pytest.fixture
def connect():
    """Opens a connection that has sent `message`, and reads nothing by itself."""

    def connect(url, message=b""):
        client = stack.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, PIECE)
        client.settimeout(TIMEOUT)
        client.connect(("127.0.0.1", urlsplit(url).port))
        with suppress(ConnectionError):
            client.sendall(message)
        return client

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with ExitStack() as stack:
        yield connect
