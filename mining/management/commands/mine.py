from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.db.models import Max, QuerySet

from memories.command import BaseCommand, catch_up
from memories.models import Event
from memories.storage import audit, vault
from mining import control, health
from mining.conversations import discovery
from mining.jobs import worker
from mining.jobs.planner import Job
from mining.lessons import miner
from mining.lessons.estimate import estimate
from mining.llm import claude_cli
from mining.models import ModelCall, Purpose, Session, State


class Command(BaseCommand):
    help = "Mine the sessions that have settled, or the transcripts named."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("transcripts", nargs="*", type=Path, metavar="TRANSCRIPT")
        parser.add_argument("--history", action="store_true", help="also sessions from before installation")
        parser.add_argument("--yes", action="store_true", help="do not ask before mining history")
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
                control.set_paused(options["pause"])
            return self._report()
        vault.require()
        catch_up()
        scope = self._read(options["transcripts"])
        states = [*miner.OPEN, *[State.HISTORY] * bool(options["history"] or options["transcripts"])]
        cost = estimate(scope.filter(state__in=states))
        if (options["dry_run"] or options["history"]) and not self.quiet:
            self.say(f"To mine: {cost}." if claude_cli.find() else f"To mine by rules: {cost.sessions:,} sessions.")
        if options["dry_run"]:
            return self._report() | {"sessions": cost.sessions, "estimate": asdict(cost), "dry_run": True}
        if options["history"] and cost.calls and not (options["yes"] or self.confirm("Mine them?")):
            return self._report()
        earlier = list(scope.filter(state=State.HISTORY).values_list("id", flat=True))
        with worker.in_foreground():
            try:
                self._mine(scope, options)
            except KeyboardInterrupt:  # or the server would go on spending
                Session.objects.filter(id__in=earlier, state=State.WAITING).update(state=State.HISTORY, requested=False)
                raise
        return self._report() | ({"estimate": asdict(cost)} if options["history"] else {})

    def show(self, result: dict[str, Any]) -> None:
        if result.get("dry_run"):
            return
        self.say(
            "Sessions mined: {sessions:,} · new memories: {created:,} · model calls: {model_calls:,}"
            " · waiting: {waiting:,} · failed: {failed:,}".format(**result)
        )
        if result["miner"]["fix"]:
            self.say("{detail} {fix}".format(**result["miner"]))
        if result["history"]:
            self.say(f"Earlier sessions: {result['history']:,}. `memem mine --history` mines them.")

    def _read(self, transcripts: list[Path]) -> QuerySet[Session]:
        scope = Session.objects.all()
        if transcripts:
            scope = scope.filter(id__in=[discovery.notice(path).id for path in transcripts])
        else:
            discovery.scan()
        discovery.reconsider_excluded()
        total = scope.filter(unread=True).count()
        with worker.in_foreground(), self.progress("Reading sessions") as progress:
            worker.read(scope, lambda: progress(total - scope.filter(unread=True).count(), total))
        return scope

    def _mine(self, scope: QuerySet[Session], options: dict[str, Any]) -> None:
        named = list(scope.values_list("id", flat=True)) if options["transcripts"] else None
        asked = [State.HISTORY] * options["history"] + [State.FAILED, State.PARKED] * options["retry"]
        miner.mine_soon(scope if named else scope.filter(state__in=asked))
        for wait in (
            control.OUTAGE,
            "vault",
            *Purpose.values * options["retry"],
        ):  # the user is here, and may have mended it
            control.end_wait(wait)
        if options["background"]:
            return
        last_event = Event.objects.aggregate(last=Max("pk"))["last"] or 0
        last_call = ModelCall.objects.aggregate(last=Max("pk"))["last"] or 0
        total = scope.filter(state__in=miner.OPEN).count()
        with self.progress("Mining") as progress:

            def count(job: Job) -> None:
                if job.task.startswith("mine"):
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
        done = touched.filter(state=State.COMPLETE) if claude_cli.find() else touched
        return {
            "sessions": done.count(),
            **self.counts,
            "waiting": states[State.WAITING],
            "failed": states[State.FAILED] + states[State.PARKED],
            "history": states[State.HISTORY],
            "miner": asdict(health.miner_health()),
        }
