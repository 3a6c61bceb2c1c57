"""What happens to every reply: it gets the protective headers, and is counted."""

from prometheus_client import Counter
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tbwatch.telemetry.metrics import new_registry

_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_RAW_HEADERS = Headers(_HEADERS).raw


class ServerMetrics:
    def __init__(self) -> None:
        self.registry = new_registry()
        self.points = Counter(
            "tbwatch_server_points_total",
            "Points that ingest took, repeats included.",
            registry=self.registry,
        )
        self.requests = Counter(
            "tbwatch_server_requests_total", "Requests answered.", ["route", "status"], registry=self.registry
        )


class Replies:
    def __init__(self, app: ASGIApp, metrics: ServerMetrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_reply(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_RAW_HEADERS]
                route = getattr(scope.get("route"), "path", "other")  # The path as sent is anyone's text.
                self._metrics.requests.labels(route, message["status"]).inc()
            await send(message)

        await self._app(scope, receive, send_reply)
