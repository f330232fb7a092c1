"""The review inbox: one held memory, conflict or proposal at a time."""

from itertools import islice

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from memem_site.admin.base import Page, query_of, report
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
    """Show the question about a memory, or the first that was not skipped. A POST to the same address answers it."""
    query = query_of(request)
    if request.method != "POST":
        tidying.run(compare=_COMPARED_ON_A_VISIT)
        instructions.check()
    count = queries.awaiting_review()
    skip = query.skip if query.skip < count else 0
    question = next(islice(review.open_questions(), skip, None), None)
    if memory := review.inbox().filter(key=query.about).first():
        question = review.question_about_memory(memory)
    if not question:
        return Page(request, "review", "Review")
    shown = f"{question.proposal and question.proposal.pk} {review.version_stamp(question.memories)}"
    if request.method == "POST":
        if request.POST.get("shown") != shown:
            raise MememError("That question has been settled or has changed, so nothing was done.")
        report(request, review.settle(question, request.POST.get("choice", ""), combine=merged_text))
        return redirect(reverse("admin:review", query={"skip": skip}))
    return Page(
        request,
        "review",
        "Review",
        question=question,
        reason=_reason(question),
        memory=question.subject,
        sides=[(side, evidence_url(side.memory)) for side in question.sides],
        shown=shown,
        share_url=_share_url(question),
        onward=f"?skip={skip + 1}",
        count=count,
    )


def _reason(question: ReviewQuestion) -> str:
    """Return why it is asked, without the figures of an earlier trial: the page shows today's."""
    before, watched, _figures = question.reason.partition("This rule is only watched.")
    return before + watched if question.kind == ProposalKind.GUARD else question.reason


def _share_url(question: ReviewQuestion) -> str:
    """Return the page that shows how an outdated copy would change, in the checkout that it is in."""
    if question.proposal and question.kind == ProposalKind.SHARED_OUTDATED:
        for outdated in rule_files.outdated_copies():
            if outdated.successor and outdated.subject == question.proposal.subject:
                return reverse("admin:share", query={"ids": outdated.successor.id, "root": str(outdated.copy.root)})
    return ""
