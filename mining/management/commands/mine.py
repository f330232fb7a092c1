from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.db.models import Max, QuerySet
from django.template.defaultfilters import pluralize

from memories.command import BaseCommand, catch_up
from memories.models import Event
from memories.storage import audit, vault
from mining import control, health, profiles, tasks
from mining.control import Hold
from mining.conversations import discovery, lifecycle
from mining.jobs import planner, worker
from mining.jobs.planner import Job, Task
from mining.lessons.estimate import Estimate, estimate
from mining.llm import choice, outages
from mining.models import Message, ModelCall, Purpose, Session, State


class Command(BaseCommand):
    help = "Mine the sessions that have settled, or the transcripts named."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("transcripts", nargs="*", type=Path, metavar="TRANSCRIPT")
        parser.add_argument("--history", action="store_true", help="also sessions from before installation")
        parser.add_argument("--again", action="store_true", help="also what an older memem missed in mined sessions")
        parser.add_argument("--yes", action="store_true", help="do not ask before mining earlier sessions")
        parser.add_argument("--dry-run", action="store_true", help="only show what it would take")
        parser.add_argument("--retry", action="store_true", help="also failed and parked sessions")
        parser.add_argument("--background", action="store_true", help="leave the mining to the server")
        switch = parser.add_mutually_exclusive_group()
        switch.add_argument("--pause", action="store_true", help="stop mining until --resume")
        switch.add_argument("--resume", action="store_true")

    def run(self, **options: Any) -> dict[str, Any]:
        self.mined: set[str] = set()
        self.counts = {"created": 0, "model_calls": 0}
        if options["pause"] or options["resume"]:
            if not options["dry_run"]:
                _switch(paused=options["pause"])
            return self._report()
        vault.require()
        catch_up()
        scope = self._read(options["transcripts"])
        earlier = _earlier_sessions(scope, options)
        cost = estimate(scope.filter(state__in=lifecycle.OPEN) | earlier)
        needs_consent = options["history"] or options.get("again")
        if options["dry_run"] or needs_consent:
            self._say_estimate(cost)
        if options["dry_run"]:
            return self._report() | {"sessions": cost.sessions, "estimate": asdict(cost), "dry_run": True}
        if needs_consent and cost.calls and not (options["yes"] or self.confirm("Mine them?")):
            return self._report()
        earlier_ids = list(earlier.values_list("id", flat=True))
        with worker.in_foreground():
            try:
                named = _request(scope, earlier, options)
                if not options["background"]:
                    self._mine(scope, named)
            except KeyboardInterrupt:  # or the server would go on spending
                lifecycle.withdraw(earlier_ids)
                raise
        report = self._report()
        if needs_consent:
            report["estimate"] = asdict(cost)
        return report

    def show(self, result: dict[str, Any]) -> None:
        if result.get("dry_run"):
            return
        self.say(
            "Sessions mined: {sessions:,} · new memories: {created:,} · model calls: {model_calls:,}"
            " · waiting: {waiting:,} · failed: {failed:,}".format(**result)
        )
        if result["miner"]["fix"] or result["waiting"]:
            self.say("{detail} {fix}".format(**result["miner"]).strip())
        if result["history"] > result["again"]:
            self.say(f"Earlier sessions: {result['history']:,}. `memem mine --history` mines them.")
        if result["again"]:
            self.say(f"Mined sessions with newly read text: {result['again']:,}. `memem mine --again` mines that.")

    def _read(self, transcripts: list[Path]) -> QuerySet[Session]:
        """It takes no turn at the work lock, so that an estimate does not wait for a running miner."""
        scope = Session.objects.all()
        if transcripts:
            scope = scope.filter(id__in=[discovery.notice(path).id for path in transcripts])
        else:
            discovery.scan()
        discovery.reconsider_excluded()
        total = scope.filter(unread=True).count()
        with self.progress("Reading sessions") as progress:
            while job := planner.next_reading(scope):
                tasks.read(*job.arguments)
                progress(total - scope.filter(unread=True).count(), total)
        return scope

    def _say_estimate(self, cost: Estimate) -> None:
        if self.quiet:
            return
        if not cost.sessions:
            self.say("To mine: nothing.")
        elif choice.backend_for():
            self.say(f"To mine: {cost}.")
        else:
            self.say(f"To mine by rules: {cost.sessions:,} session{pluralize(cost.sessions)}.")

    def _mine(self, scope: QuerySet[Session], named: list[str] | None) -> None:
        last_event = Event.objects.aggregate(last=Max("pk"))["last"] or 0
        last_call = ModelCall.objects.aggregate(last=Max("pk"))["last"] or 0
        total = scope.filter(state__in=lifecycle.OPEN).count()
        with self.progress("Mining") as progress:

            def count(job: Job) -> None:
                if job.task in (Task.MINE, Task.MINE_BY_RULES):
                    self.mined.update(job.arguments)
                progress(len(self.mined), total)

            worker.work(named, count)
        self.counts = {
            "created": Event.objects.filter(pk__gt=last_event, op="save", actor=audit.MINER).count(),
            "model_calls": ModelCall.objects.filter(pk__gt=last_call).exclude(purpose=Purpose.BRIEFING).count(),
        }

    def _report(self) -> dict[str, Any]:
        states = health.session_counts()
        touched = Session.objects.filter(id__in=self.mined)
        done = touched.filter(state=State.COMPLETE) if choice.backend_for() else touched
        return {
            "sessions": done.count(),
            **self.counts,
            "waiting": states[State.WAITING],
            "failed": states[State.FAILED] + states[State.PARKED],
            "history": states[State.HISTORY],
            "again": _with_missed_text(Session.objects.all()).count(),
            "miner": asdict(health.miner_health()),
        }


def _switch(*, paused: bool) -> None:
    if not paused:
        profiles.go_on_without_plugin()
    control.set_paused(paused)


def _earlier_sessions(scope: QuerySet[Session], options: dict[str, Any]) -> QuerySet[Session]:
    """Those that are mined only because the user asks."""
    if options["history"] or options["transcripts"]:
        return scope.filter(state=State.HISTORY)
    return _with_missed_text(scope) if options.get("again") else scope.none()


def _with_missed_text(scope: QuerySet[Session]) -> QuerySet[Session]:
    return scope.filter(state=State.HISTORY, id__in=Message.objects.filter(on_request=True).values("session"))


def _request(scope: QuerySet[Session], earlier: QuerySet[Session], options: dict[str, Any]) -> list[str] | None:
    """Returns the ids of the transcripts named, if any were."""
    outages.end_all()  # the user is here, and may have mended the cause
    control.end_wait(Hold.VAULT)
    if options["retry"]:
        for purpose in Purpose.values:
            control.end_wait(purpose)
        lifecycle.request(scope.filter(state__in=[State.FAILED, State.PARKED]))
    if not options["transcripts"]:
        lifecycle.request(earlier)
        return None
    for session in lifecycle.request(scope):
        lifecycle.update(session, wanted=True)
    return list(scope.values_list("id", flat=True))
