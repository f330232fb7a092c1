"""Erasing notes for good: what will go is shown first."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from memem_site.admin.base import Page
from memem_site.operations import erasing
from memories.errors import ConflictError


def page(request: HttpRequest) -> HttpResponse:
    titles = erasing.find_memories(request.GET.get("ids", "").split(","))
    if request.method != "POST":
        return Page(request, "erase", "Erase for good", titles=titles)
    if set(request.POST.getlist("shown")) != set(titles):
        raise ConflictError("The notes changed after they were shown, so nothing was erased.")
    outcome = erasing.erase(list(titles))
    messages.success(request, outcome.message)
    for warning in outcome.warnings:
        messages.warning(request, warning)
    return redirect("admin:memories_memory_changelist")
