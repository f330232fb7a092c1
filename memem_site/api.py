"""The JSON API: its routes, its token, and how errors are worded."""

from typing import cast

from django.contrib.admin.views.decorators import staff_member_required
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, Schema, Swagger
from ninja.errors import ValidationError
from ninja.parser import Parser
from ninja.types import DictStrAny

import hooks.api
import memories.api
import recall.api
from memem_site import access, import_api, status
from memem_site.status import StatusReport
from memories.errors import ConflictError, MememError, NotFoundError, VaultUnavailableError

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
api.add_router("/memories", memories.api.router)
api.add_router("/import", import_api.router)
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


@api.exception_handler(MememError)
def refused(request: HttpRequest, error: MememError) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=_STATUS.get(type(error), 400))


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    causes = [f"{'.'.join(map(str, each['loc'][2:])) or 'the body'}: {each['msg']}" for each in error.errors]
    return api.create_response(request, {"detail": "; ".join(causes)}, status=422)
