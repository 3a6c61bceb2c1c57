"""Puts the routes behind their guards, and adds the page, the probes and the OpenAPI document."""

from collections import Counter
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException as Refusal

from tbwatch.database.slices import Missing
from tbwatch.server import schemas
from tbwatch.server.clients import Clients
from tbwatch.server.groups import group_routes
from tbwatch.server.guards import SiteGuard, TokenGuard
from tbwatch.server.ingest import ingest_routes
from tbwatch.server.lists import list_routes
from tbwatch.server.points import point_routes
from tbwatch.server.pool import Pool
from tbwatch.server.refusals import describe
from tbwatch.server.replies import Replies, ServerMetrics
from tbwatch.server.room import Admission
from tbwatch.server.scope import OutOfScope
from tbwatch.server.snapshot import Shelf
from tbwatch.server.table import table_routes
from tbwatch.sinks.stats import wire

_DESCRIPTION = """\
Stores scalars exactly once, and answers queries on them. A service of your own behind the sink
`stats:URL` needs only the ingest route. Ingest takes a token that can write, and queries one that can read.
To a team's token, other teams' sources do not exist.
In replies, numbers that are not finite are the strings "NaN", "Infinity" and "-Infinity".
"""
_LISTS = {"column", "group_by"}  # The parameters that may be repeated.
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def make_app(
    pool: Pool,
    clients: Clients,
    site: SiteGuard,
    reading: TokenGuard,
    writing: TokenGuard,
    metrics: ServerMetrics,
) -> FastAPI:
    app = FastAPI(
        title="tbwatch stats API",
        version=str(wire.VERSION),
        description=_DESCRIPTION,
        openapi_url=None,  # Served below, behind the guard. FastAPI's own viewers would load from a CDN.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={Refusal: _refuse, RequestValidationError: _refuse, Missing: _refuse},
    )

    @app.exception_handler(OutOfScope)
    async def refuse_source(request: Request, error: OutOfScope) -> Response:
        return await _refuse(request, writing.refusal_of(request, error))

    app.add_middleware(Admission, clients=clients)
    app.add_middleware(Replies, metrics=metrics)
    app.include_router(ingest_routes(pool, site, writing, clients.overload, metrics.points))
    shelf = Shelf(pool)
    tables = table_routes(pool, shelf), group_routes(pool, shelf)
    for queries in (list_routes(pool), point_routes(pool), *tables):
        app.include_router(queries, dependencies=[Depends(site), Depends(reading), Depends(_refuse_repeats)])
    # Probes and scrapes come under any name, and learn nothing of the runs.
    app.include_router(_probe_routes(pool, metrics), include_in_schema=False)
    app.include_router(_page_routes(app), dependencies=[Depends(site)], include_in_schema=False)
    return app


def document(app: FastAPI) -> dict[str, Any]:
    """Ingest reads its body itself, so FastAPI does not know that schema."""
    ingest = schemas.Ingest.model_json_schema(ref_template="#/components/schemas/{model}")
    whole = app.openapi()
    whole["components"]["schemas"] |= {**ingest.pop("$defs"), "Ingest": ingest}
    return whole


def _probe_routes(pool: Pool, metrics: ServerMetrics) -> APIRouter:
    router = APIRouter(default_response_class=PlainTextResponse)

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> str:
        return "ok\n"

    @router.api_route("/readyz", methods=["GET", "HEAD"])
    async def readyz() -> str:
        await pool.probe()
        return "ok\n"

    @router.get("/metrics")
    async def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def _page_routes(app: FastAPI) -> APIRouter:
    router = APIRouter()
    page = {
        file.name: (file.read_bytes(), media_type)
        for file in (files("tbwatch.server") / "page").iterdir()
        if (media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]))
    }

    @router.get("/openapi.json")
    async def openapi() -> Response:
        return JSONResponse(document(app))

    @router.api_route("/", methods=["GET", "HEAD"])
    async def index() -> Response:
        return await page_file("index.html")

    @router.get("/page/{name}")
    async def page_file(name: str) -> Response:
        if name not in page:
            raise HTTPException(404)
        content, media_type = page[name]
        return Response(content, media_type=media_type)

    return router


async def _refuse_repeats(request: Request) -> None:
    """Else the last would win, and the answer would look whole."""
    names = (name for name, _ in request.query_params.multi_items() if name not in _LISTS)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise HTTPException(422, f"{name[:80]}: Give it once, and ask again for each other value.")


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": describe(error.errors()[0])}, 422)
    if not isinstance(error, Refusal):
        return JSONResponse({"detail": str(error)}, 404)
    detail = error.detail
    if error.status_code == 404:
        detail = (
            f"There is no such route. This server has version {wire.VERSION} of the API: see /openapi.json."
        )
    return JSONResponse({"detail": detail}, error.status_code, error.headers)
