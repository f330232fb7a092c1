"""The admin: the stock site, with memem's pages added and nothing else registered."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, URLResolver, path, reverse

from memem_site.admin import dashboard, graph, logs, memory_list, playground, projects, review, sessions
from memem_site.admin.base import Page, back
from memories import queries
from memories.errors import MememError
from memories.models import Event, Memory
from mining.models import ModelCall, Session

_MENU = {
    "Dashboard": "admin:index",
    "Report": "admin:report",
    "Memories": "admin:memories_memory_changelist",
    "Review": "admin:review",
    "Playground": "admin:playground",
    "Sessions": "admin:mining_session_changelist",
    "Cost": "admin:mining_modelcall_changelist",
    "Projects": "admin:projects",
    "Graph": "admin:graph",
    "Audit trail": "admin:memories_event_changelist",
    "API": "api:openapi-view",
}


class Site(admin.AdminSite):
    site_header = site_title = "memem"
    site_url = None
    enable_nav_sidebar = False

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        urls = {label: reverse(name) for label, name in _MENU.items()}
        here = max((url for url in urls.values() if request.path.startswith(url)), key=len, default="")
        counts = {"Review": queries.awaiting_review()}
        menu = [
            {"label": label, "url": url, "here": url == here, "count": counts.get(label)} for label, url in urls.items()
        ]
        return super().each_context(request) | {"menu": menu}

    def get_urls(self) -> list[URLResolver | URLPattern]:
        pages: dict[str, Callable[..., HttpResponse]] = {
            "review": review.inbox,
            "playground": playground.page,
            "projects": projects.overview,
            "projects/playbook": projects.playbook,
            "report": dashboard.report,
            "erase": memory_list.erase,
            "graph": graph.page,
            "miner": sessions.miner,
            "share": memory_list.share,
            "undo": logs.undo,
        }
        ours = [path(f"{name}/", self.admin_view(view), name=name) for name, view in pages.items()]
        stock = [each for each in super().get_urls() if "password" not in str(each.pattern)]
        return [*ours, *stock]

    def admin_view(self, view: Callable[..., HttpResponse], cacheable: bool = False) -> Any:  # type: ignore[override]
        @wraps(view)
        def reporting_errors(request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
            try:
                response = view(request, *args, **options)
            except MememError as error:
                messages.error(request, str(error))
                return back(request) if request.method == "POST" else redirect("admin:index")
            if isinstance(response, Page):
                response.context_data = self.each_context(request) | (response.context_data or {})
            return response

        return super().admin_view(reporting_errors, cacheable)

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return dashboard.page(request)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """There is no account and no password: `memem open` is the way in."""
        return redirect("admin:index") if self.has_permission(request) else render(request, "admin/login.html")


site = Site()
site.disable_action("delete_selected")
site.register(Memory, memory_list.MemoryAdmin)
site.register(Session, sessions.SessionAdmin)
site.register(ModelCall, logs.LedgerAdmin)
site.register(Event, logs.AuditAdmin)
