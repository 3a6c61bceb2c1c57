"""HTTP clients on bare sockets, which can stall at any byte."""

import http.client
import select

from tests.support.api import INGEST

MIB = 1 << 20
PIECE = 64 << 10
FEW_DESCRIPTORS = ("prlimit", "--nofile=256")


def get(path, headers=""):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


def post(length, headers=""):
    usual = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n"
    return f"POST {INGEST} HTTP/1.1\r\n{usual}{headers}\r\n".encode()


def reply_of(client):
    (reply := http.client.HTTPResponse(client)).begin()
    return reply


def with_events(clients, events):
    poll = select.poll()
    for client in clients:
        poll.register(client, events)
    found = dict(poll.poll(0))
    return [client for client in clients if client.fileno() in found]


def cut_off(clients):
    return with_events(clients, select.POLLRDHUP)


def overloads(tbwatch):
    return " ".join(line["message"] for line in tbwatch.logs("overloaded"))
