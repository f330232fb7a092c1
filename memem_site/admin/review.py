"""The review inbox: one held memory, conflict or proposal at a time."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from memem_site.admin.base import Page, number, report
from memem_site.admin.memory_page import evidence_url
from memories import queries
from memories.curation import review, rule_files, tidying
from memories.curation.review import ReviewQuestion
from memories.errors import MememError
from memories.models import ProposalKind
from mining.lessons import instructions
from mining.lessons.reconcile import merged_text

_COMPARED_ON_A_VISIT = 5  # the notes just saved; the server works through the rest, with nobody waiting


def inbox(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _settle(request)
    tidying.run(compare=_COMPARED_ON_A_VISIT)
    instructions.check()
    question = _next(request)
    if not question:
        return Page(request, "review", "Review", memory=None, sides=[], count=0)
    return Page(
        request,
        "review",
        "Review",
        question=question,
        memory=question.subject,
        sides=[(side, evidence_url(side.memory)) for side in question.sides],
        shown=review.version_stamp(question.memories),
        share_url=_share_url(question),
        onward=_onward(question),
        count=queries.awaiting_review(),
    )


def _next(request: HttpRequest) -> ReviewQuestion | None:
    """Memories come first, then proposals, and then it starts over."""
    if named := review.inbox().filter(key=number(request.GET.get("about"))).first():
        return review.question_about_memory(named)
    after, after_proposal = number(request.GET.get("after")), number(request.GET.get("after_proposal"))
    if not after_proposal:
        for memory in review.inbox().filter(key__gt=after).iterator(20):
            question = review.question_about_memory(memory)
            if _place(question) > after:
                return question
    if proposal := next((each for each in queries.open_proposals() if each.pk > after_proposal), None):
        return review.question_about_proposal(proposal)
    return next(review.open_questions(), None)


def _share_url(question: ReviewQuestion) -> str:
    """Return the page that shows how an outdated copy would change, in the checkout that it is in."""
    if question.proposal and question.kind == ProposalKind.SHARED_OUTDATED:
        for outdated in rule_files.outdated_copies():
            if outdated.successor and outdated.subject == question.proposal.subject:
                return reverse("admin:share", query={"ids": outdated.successor.id, "root": str(outdated.copy.root)})
    return ""


def _onward(question: ReviewQuestion) -> str:
    if question.proposal:
        return f"?after_proposal={question.proposal.pk}"
    return f"?after={_place(question)}"


def _place(question: ReviewQuestion) -> int:
    """A conflict stands in the inbox once, where the first of its waiting sides does."""
    assert question.subject
    own = [each for each in question.memories if each.project_id == question.subject.project_id]
    return min(each.key for each in own if each.needs_review)


def _settle(request: HttpRequest) -> HttpResponse:
    question = _answered(request)
    if request.POST.get("shown") not in (None, review.version_stamp(question.memories)):
        raise MememError(review.CHANGED)
    report(request, review.settle(question, request.POST.get("choice", ""), combine=merged_text))
    return redirect(reverse("admin:review") + _onward(question))


def _answered(request: HttpRequest) -> ReviewQuestion:
    if memory := review.inbox().filter(key=number(request.POST.get("key"))).first():
        return review.question_about_memory(memory)
    for proposal in queries.open_proposals():
        if proposal.pk == number(request.POST.get("proposal")):
            return review.question_about_proposal(proposal)
    raise MememError(review.SETTLED)
