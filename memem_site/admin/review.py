"""The review inbox: one held memory, conflict or proposal at a time."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from memem_site.admin.base import Page, number, report
from memem_site.admin.memory_page import evidence_url
from memories import proposals, queries, review
from memories.curation import questions, tidying
from memories.curation.questions import Question
from memories.errors import MememError
from memories.models import Memory, ProposalKind
from mining.lessons.reconcile import merged_text

_COMPARED_ON_A_VISIT = 5  # the notes just saved; the server works through the rest, with nobody waiting


def inbox(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _settle(request)
    tidying.run(compare=_COMPARED_ON_A_VISIT)
    question = _next(number(request.GET.get("after")), number(request.GET.get("after_proposal")))
    if not question:
        return Page(request, "review", "Review", memory=None, sides=[], count=0)
    return Page(
        request,
        "review",
        "Review",
        question=question,
        memory=question.subject,
        sides=[(side, evidence_url(side.memory)) for side in question.sides],
        shown=questions.versions(question.memories),
        to_share=_to_share(question),
        onward=_onward(question),
        count=queries.awaiting_review(),
    )


def _next(after_memory: int, after_proposal: int) -> Question | None:
    """Memories come first, then proposals, and then it starts over."""
    memory = None if after_proposal else review.inbox().filter(key__gt=after_memory).first()
    if memory:
        return questions.about_memory(memory)
    if proposal := next((each for each in proposals.waiting() if each.pk > after_proposal), None):
        return questions.about_proposal(proposal)
    return next(questions.waiting(), None)


def _to_share(question: Question) -> Memory | None:
    if question.kind == ProposalKind.SHARED_OUTDATED and question.subject:
        return queries.live_successor(question.subject)
    return None


def _onward(question: Question) -> str:
    if question.proposal:
        return f"?after_proposal={question.proposal.pk}"
    assert question.subject
    return f"?after={question.subject.key}"


def _settle(request: HttpRequest) -> HttpResponse:
    question = _answered(request)
    if request.POST.get("shown") not in (None, questions.versions(question.memories)):
        raise MememError(questions.CHANGED)
    report(request, questions.settle(question, request.POST.get("choice", ""), combine=merged_text))
    return redirect(reverse("admin:review") + _onward(question))


def _answered(request: HttpRequest) -> Question:
    if memory := review.inbox().filter(key=number(request.POST.get("key"))).first():
        return questions.about_memory(memory)
    for proposal in proposals.waiting():
        if proposal.pk == number(request.POST.get("proposal")):
            return questions.about_proposal(proposal)
    raise MememError(questions.SETTLED)
