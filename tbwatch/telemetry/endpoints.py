"""/metrics, /healthz and /readyz."""

import socket
import socketserver
import sys
import threading
from http import HTTPStatus

import structlog
from prometheus_client import CollectorRegistry, MetricsHandler

from tbwatch.config.settings import Address
from tbwatch.errors import cannot_listen

log = structlog.get_logger()


class Endpoints(socketserver.ThreadingTCPServer):
    """Takes its port at once, so that a clash shows before any work, and answers from `start` on."""

    allow_reuse_address = sys.platform != "win32"  # There it would share a port that is in use.
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address: Address, registry: CollectorRegistry) -> None:
        self.is_ready = True
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__(address, _Handler.factory(registry))
        except (OSError, TypeError) as error:  # TypeError is for a host name that cannot be encoded.
            raise cannot_listen(address, error, "another --listen, or --listen off") from None
        self.address = Address(address.host, self.socket.getsockname()[1])

    def start(self) -> None:
        """Serve until the process ends, so that the last scrape can come during the drain."""
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 3600}, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that hangs up is not worth a traceback.
            log.exception("scrape_failed")


class _Handler(MetricsHandler):
    server: Endpoints
    timeout = 30

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            super().do_GET()
        elif path == "/readyz" and not self.server.is_ready:
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE, "draining")
        elif path in ("/healthz", "/readyz"):
            self._reply(HTTPStatus.OK, "ok")
        else:
            self._reply(HTTPStatus.NOT_FOUND, "tbwatch serves /metrics, /healthz and /readyz")

    def _reply(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode() + b"\n")
