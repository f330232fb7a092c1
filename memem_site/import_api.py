"""The route for imports. The MCP bridge uses it, so it reads only what Claude may ask for."""

from functools import partial
from pathlib import Path

from django.http import HttpRequest
from ninja import Field, Router

from memem_site.importing import Imported, import_path
from memories import projects
from memories.api import Scoped
from memories.exchange.imports import why_off_limits
from memories.notefile.note import GENERAL

router = Router(tags=["import"])


class ImportIn(Scoped):
    path: str = Field(min_length=1, max_length=4096, description="Under the home folder or `folder`")
    dry_run: bool = False


@router.post("", response=Imported)
def post_import(request: HttpRequest, body: ImportIn) -> Imported:
    if body.path.startswith("~/"):
        path = Path.home() / body.path.removeprefix("~/")
    else:
        path = Path(body.folder or Path.home(), body.path)
    guard = partial(why_off_limits, project_root=projects.root_of(body.folder) if body.folder else None)
    return import_path(
        path, project=body.project or "", fallback=body.scope() or GENERAL, dry_run=body.dry_run, guard=guard
    )
