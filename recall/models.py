from django.db import models
from django.utils import timezone

from memories.models import Project, ProjectField


class Trigger(models.TextChoices):
    START = "start", "Session start"
    LATE_START = "late", "Session start, given late"
    RESET = "reset", "Context cleared"
    BRIEFING = "briefing", "First prompt"
    PROMPT = "prompt"
    TASK = "task", "Subagent's task"
    FILE = "file"
    COMMAND = "command"
    ERROR = "error", "Failed command"
    GUARD = "guard"
    BROKEN = "broken", "Broken rule"
    FINISH = "finish", "End of a turn"
    NEW_RULE = "new_rule", "Just learned"
    RETRACTION = "retraction"
    HANDOFF = "handoff", "Hand-off"
    FETCH = "fetch", "Looked up by the agent"


class Delivery(models.Model):
    """What a session was given. It also tells a restarted server what each context has seen."""

    timestamp = models.DateTimeField(default=timezone.now)
    session = models.CharField(max_length=200, db_index=True)
    agent = models.CharField(max_length=200, default="")  # a subagent has a context of its own
    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    trigger = models.CharField(max_length=10, choices=Trigger.choices)
    cause = models.TextField(default="")  # the start of the prompt, the file, the command or the error, redacted
    ids = models.JSONField(default=list)  # the notes that it gave whole
    listed = models.JSONField(default=list)  # those that it gave by title
    withdrawn = models.JSONField(default=list)  # those that it took back
    text = models.TextField(default="")
    quoted = models.PositiveIntegerField(default=0)  # characters of earlier sessions, which `text` only names
    call = models.CharField(max_length=16, default="")  # a digest of the call that a guard stopped

    class Meta:
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"{self.trigger} in {self.session[:8]}"


class Visit(models.Model):
    """A session's work in a project, as far as the hooks saw it. It holds no text."""

    session = models.CharField(max_length=200)
    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    started = models.DateTimeField(default=timezone.now, db_index=True)
    matches = models.JSONField(default=dict)  # by a note's id, how surely it fitted something, from 0 to 1

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "session"], name="one_visit_per_session")]

    def __str__(self) -> str:
        return f"{self.session[:8]} in {self.project_id}"


class RuleOutcome(models.TextChoices):
    KEPT = "kept"
    BROKEN = "broken"
    STOPPED = "stopped"
    OVERRULED = "overruled"  # a stopped call was made again, and ran


class RuleEvent(models.Model):
    """A call, or a turn's end, at which a rule was due. It holds no text."""

    timestamp = models.DateTimeField(default=timezone.now)
    memory_id = models.CharField(max_length=200, db_index=True)
    session = models.CharField(max_length=200)
    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    outcome = models.CharField(max_length=10, choices=RuleOutcome.choices)

    def __str__(self) -> str:
        return f"{self.memory_id[:8]} {self.outcome}"
