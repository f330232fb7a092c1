"""Who may come in: the API's token, the admin's one-time links, and what a page may load."""

import secrets
from collections.abc import Callable

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from ninja.security import HttpBearer

TOKEN = secrets.token_urlsafe(32)  # new at each start
LINK_SECONDS = 1800

# The graph and the API's documentation page style themselves inline. No script may be inline.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)

View = Callable[[HttpRequest], HttpResponse]


class Bearer(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), TOKEN.encode())


def login_link(port: int) -> str:
    """The link is a session row of its own, so that using it up is one atomic delete."""
    link = SessionStore()
    link["is_login_link"] = True
    link.set_expiry(LINK_SECONDS)
    link.create()
    return f"http://127.0.0.1:{port}/admin/enter/{link.session_key}/"


@never_cache
@require_GET
def enter(request: HttpRequest, key: str) -> HttpResponse:
    if not (SessionStore(key).get("is_login_link") and Session.objects.filter(pk=key).delete()[0]):
        if request.user.is_authenticated:
            return redirect("admin:index")
        return render(request, "admin/login.html", {"title": "This link is used up or too old"}, status=403)
    owner = {"is_staff": True, "is_superuser": True, "password": "!"}
    # Logging in again would renew the CSRF token, and so break the forms in every open tab.
    if not request.user.is_authenticated:
        auth.login(request, User.objects.get_or_create(username="memem", defaults=owner)[0])
    return redirect("admin:index")


def size_limit(respond: View) -> View:
    """Django would refuse the request too, but without saying why."""

    def middleware(request: HttpRequest) -> HttpResponse:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if int(request.META.get("CONTENT_LENGTH") or 0) > limit:
            return JsonResponse({"detail": f"The request is over the limit of {limit:,} bytes"}, status=413)
        return respond(request)

    return middleware


def content_security_policy(respond: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        response["Content-Security-Policy"] = _POLICY
        return response

    return middleware
