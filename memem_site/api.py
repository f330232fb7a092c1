"""The JSON API: its routes, its token, and how errors are worded."""

from functools import partial
from pathlib import Path
from typing import cast

from django.contrib.admin.views.decorators import staff_member_required
from django.http import HttpRequest, HttpResponse
from ninja import Field, NinjaAPI, Query, Schema, Swagger
from ninja.errors import ValidationError
from ninja.parser import Parser
from ninja.types import DictStrAny

import hooks.api
import recall.api
from memem_site import access
from memem_site.operations import reporting, status
from memem_site.operations.importing import Imported, import_path
from memem_site.operations.status import StatusReport
from memories import projects
from memories.api import Line, Scoped
from memories.errors import ConflictError, MememError, NotFoundError, VaultUnavailableError
from memories.exchange.imports import why_off_limits
from memories.notes.note import GENERAL
from mining import control
from mining.llm.asker import Asker
from mining.llm.route import hold_keys
from recall.transcripts import Day

_STATUS = {NotFoundError: 404, ConflictError: 409, VaultUnavailableError: 503}


class StorableParser(Parser):
    """Cleans each JSON body of what SQLite and the vault cannot store, such as half an emoji."""

    def parse_body(self, request: HttpRequest) -> DictStrAny:
        return cast(DictStrAny, hooks.api.storable(super().parse_body(request)))


api = NinjaAPI(
    title="memem",
    version="1",
    description="Each route takes the bearer token from `server.json` in the state folder.",
    parser=StorableParser(),
    auth=access.Bearer(),
    docs=Swagger(settings={"validatorUrl": None}),
    docs_decorator=staff_member_required,
    urls_namespace="api",
)
api.add_router("/memories", recall.api.memories_router)
api.add_router("", recall.api.router)
api.add_router("/hooks", hooks.api.router)


class PingOut(Schema):
    version: str


@api.get("/status", response=StatusReport, tags=["server"])
def get_status(request: HttpRequest) -> StatusReport:
    return status.report(serving=True)


@api.get("/ping", response=PingOut, tags=["server"])
def ping(request: HttpRequest) -> PingOut:
    """Touches no file, so it tells a busy server from one that hangs."""
    return PingOut(version=hooks.__version__)


class KeysIn(Schema):
    keys: list[str] = Field(max_length=1000)


@api.post("/keys", response={204: None}, include_in_schema=False)
def post_keys(request: HttpRequest, body: KeysIn) -> tuple[int, None]:
    """`mine --background` brings the keys of the sessions that it leaves to the server."""
    hold_keys(body.keys)
    control.wake()
    return 204, None


class ReportIn(Schema):
    project: Line | None = Field(None, description="By default, every project")
    since: Day | None = None


@api.get("/report", response=reporting.Report, tags=["report"])
def get_report(request: HttpRequest, query: Query[ReportIn]) -> reporting.Report:
    """What keeps being asked, what keeps failing, how rules fare, and what memem cost."""
    return reporting.report(query.project, query.since)


@api.get("/report/{key}", response=list[reporting.Occasion], tags=["report"])
def get_sessions_behind(request: HttpRequest, key: str, query: Query[ReportIn]) -> list[reporting.Occasion]:
    """The sessions behind a count. `key` is a row's, a rule's id, or `given`."""
    return reporting.sessions_behind(key, query.project, query.since)


@api.exception_handler(MememError)
def refused(request: HttpRequest, error: MememError) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=_STATUS.get(type(error), 400))


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    causes = [f"{'.'.join(map(str, each['loc'][2:])) or 'the body'}: {each['msg']}" for each in error.errors]
    return api.create_response(request, {"detail": "; ".join(causes)}, status=422)


class ImportIn(Scoped):
    path: str = Field(min_length=1, max_length=4096, description="Under the home folder or `folder`")
    dry_run: bool = False


@api.post("/import", response=Imported, tags=["import"])
def post_import(request: HttpRequest, body: ImportIn) -> Imported:
    """The MCP bridge uses this route, so it reads only what an agent may ask for."""
    if body.path.startswith("~/"):
        path = Path.home() / body.path.removeprefix("~/")
    else:
        path = Path(body.folder or Path.home(), body.path)
    guard = partial(why_off_limits, project_root=projects.root_of(body.folder) if body.folder else None)
    asker, fallback = Asker(body.asked_in, body.session), body.scope() or GENERAL
    asker.check_project(fallback)
    return import_path(
        path, project=body.project or "", fallback=fallback, dry_run=body.dry_run, guard=guard, asker=asker
    )
