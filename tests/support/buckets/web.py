"""The base of the small HTTP servers."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote


class Server(ThreadingHTTPServer):
    """Calls `answer` with each request."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up, and the faults make them."""


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        route, _, query = self.path.partition("?")
        self.route, self.query = unquote(route), dict(parse_qsl(query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answer(self)

    do_HEAD = do_POST = do_PUT = do_GET

    def reply(self, status, body=b"", headers=None, length=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": length or len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
