"""The review inbox: one held memory or conflict at a time."""

from typing import cast, get_args

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from memem_site.admin.base import Page, number
from memem_site.admin.memory_page import evidence_url
from memories import review
from memories.errors import MememError


def inbox(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _settle(request)
    waiting = review.inbox()
    memory = waiting.filter(key__gt=number(request.GET.get("after"))).first() or waiting.first()
    sides = [(each, evidence_url(each)) for each in (memory, *review.rivals_of(memory)[:5])] if memory else []
    return Page(request, "review", "Review", memory=memory, sides=sides, count=waiting.count())


def _settle(request: HttpRequest) -> HttpResponse:
    memory = review.inbox().filter(key=number(request.POST.get("key"))).first()
    choice = request.POST.get("choice")
    if not memory or choice not in get_args(review.Choice):
        raise MememError("That one has been settled already.")
    review.settle(memory, cast(review.Choice, choice))
    messages.success(request, f"Settled “{memory.title}”. The audit trail can undo it.")
    return redirect(f"{reverse('admin:review')}?after={memory.key}")
