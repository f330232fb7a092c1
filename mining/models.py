from django.db import models
from django.utils import timezone

from memories.models import Project, ProjectField


class State(models.TextChoices):
    HISTORY = "history", "From before installation"  # mined only on request
    WAITING = "waiting"
    COMPLETE = "complete"
    FAILED = "failed"  # tried again after `retry_at`
    PARKED = "parked"  # failed too often; waits for the user
    SKIPPED = "skipped"
    FORGOTTEN = "forgotten"  # its dialogue is erased and it is never read again
    EXCLUDED = "excluded"


class Role(models.TextChoices):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"  # a command and its output, which nobody vouches for


class TurnKind(models.TextChoices):
    """The comments say what a turn's `text` is, and then its `about`."""

    TEXT = "text"
    REFUSAL = "refusal"  # the user's reason; the call or plan that was refused
    ANSWER = "answer"  # the user's answer; the agent's question
    COMMAND = "command"  # a slash command's arguments; its name. One with none has its name as text
    PLAN = "plan"  # the agent's plan; "proposed" or "approved"
    REPORT = "report"  # a subagent's final report; its task
    FAILURE = "failure"  # the lines that carry an error; the command that failed
    CURE = "cure"  # the commands that then worked; the command that had failed


class Bar(models.TextChoices):
    """Why a session is excluded whatever its project."""

    OFF = "off", "It ran with MEMEM_OFF=1."
    OBSERVER = "observer", "It is another memory tool's own session."


CLAUDE_CODE = "claude-code"
CHAT = "chat"  # the agent of a conversation from a chat export

_LEAD_INS: dict[str, str] = {
    TurnKind.REFUSAL: "(refusing {about}) ",
    TurnKind.ANSWER: "(asked: {about}) ",
    TurnKind.COMMAND: "{about} ",
    TurnKind.PLAN: "({about} plan) ",
    TurnKind.REPORT: "(a subagent's report: {about}) ",
    TurnKind.FAILURE: "`{about}` failed:\n",
    TurnKind.CURE: "After `{about}` failed, this worked:\n",
}


class Session(models.Model):
    """One conversation. Positions are byte offsets in its transcript, always at the end of a line."""

    id = models.CharField(max_length=200, primary_key=True)
    path = models.TextField(default="")  # empty for a conversation from a chat export
    stamp = models.CharField(max_length=80, default="")
    unread = models.BooleanField(default=False)  # the file has changed since it was read
    modified = models.DateTimeField(default=timezone.now, db_index=True)
    project = ProjectField(Project, models.PROTECT, db_column="project")
    cwd = models.TextField(default="")
    title = models.TextField(default="")
    state = models.CharField(max_length=10, choices=State.choices, default=State.WAITING, db_index=True)
    requested = models.BooleanField(default=False)  # mine it without waiting for it to settle
    urgent_to = models.BigIntegerField(default=0)  # likewise, until this position is mined: a rule was said there
    read_to = models.BigIntegerField(default=0)
    mined_to = models.BigIntegerField(default=0)
    ruled_to = models.BigIntegerField(default=0)  # how far the rules got while there was no model
    attempts = models.PositiveSmallIntegerField(default=0)
    starts = models.PositiveSmallIntegerField(default=0)  # tasks in a row that died with their process
    retry_at = models.DateTimeField(null=True)
    error = models.TextField(default="")  # why mining failed
    problem = models.TextField(default="")  # what the reader had to skip
    recalled = models.JSONField(default=list)  # the terms of what memem told Claude in it
    extracted = models.JSONField(null=True)  # a reply that is paid for but not yet all in the vault
    agent = models.CharField(max_length=20, default=CLAUDE_CODE)  # names its Source
    profile = models.TextField(default="")  # the agent's configuration folder, whose login mines it
    automated = models.BooleanField(default=False)  # a program ran it, and no person typed in it
    wanted = models.BooleanField(default=False)  # the user named it, so it counts as theirs whoever ran it
    barred = models.CharField(max_length=10, choices=Bar.choices, default="")
    is_fork = models.BooleanField(default=False)  # it is known to begin with another session's turns
    branch = models.CharField(max_length=200, default="")  # the last one that it was on
    edited = models.JSONField(default=list)  # the files that it changed
    pull_request = models.TextField(default="")
    handoff = models.JSONField(null=True)  # the model's; see sessions.handoffs
    last_turn_at = models.DateTimeField(null=True, db_index=True)
    read_mark = models.CharField(max_length=64, default="")  # a digest that tells whether the file was rewritten
    reader_version = models.PositiveSmallIntegerField(default=0)

    def __str__(self) -> str:
        return self.title or self.short_id

    def dialogue(self) -> models.QuerySet["Message"]:
        """The messages that are not erased, in the order in which they were said."""
        return self.messages.exclude(text="").order_by("position", "pk")

    @property
    def short_id(self) -> str:
        return self.id[:8]

    @property
    def reference(self) -> str:
        """The short id, or the whole one where another session shares that."""
        twins = Session.objects.filter(id__gte=self.short_id, id__lt=self.short_id + "\uffff").exclude(id=self.id)
        return self.id if twins.exists() else self.short_id


class Message(models.Model):
    """One redacted turn of dialogue. A fork's copies of it are not stored again."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="messages")
    uuid = models.CharField(max_length=200, unique=True)
    role = models.CharField(max_length=10, choices=Role.choices)
    text = models.TextField()
    said_at = models.DateTimeField(db_index=True)
    branch = models.CharField(max_length=200, default="")
    folder = models.TextField(default="")  # that it was said in, from the repository's top, where it is empty
    files = models.JSONField(default=list)  # that Claude read or changed just before it
    ran = models.JSONField(default=list)  # the shell lines that worked just before it
    position = models.BigIntegerField()
    mined = models.BooleanField(default=False)
    kind = models.CharField(max_length=10, choices=TurnKind.choices, default=TurnKind.TEXT)
    about = models.TextField(default="")  # what it refers to, in someone else's words
    # Empty unless the work left the session's own project.
    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    on_request = models.BooleanField(default=False)  # found after its part of the session was mined
    forks = models.ManyToManyField(Session, related_name="inherited")  # the other sessions that hold a copy

    class Meta:
        indexes = [models.Index(fields=["session"], condition=models.Q(mined=False), name="message_unmined")]

    def __str__(self) -> str:
        return f"{self.role}: {self.text[:60]}"

    @property
    def in_full(self) -> str:
        """The text, led in by what it refers to, so that it can be read by itself."""
        if not self.about:
            return self.text
        return _LEAD_INS[self.kind].format(about=self.about) + self.text


class Stage(models.IntegerChoices):
    """How far an occurrence has come on its way into a note."""

    NEW = 0
    TALLIED = 1  # its group has been set beside the notes
    OFFERED = 2  # the model has seen its group


class Occurrence(models.Model):
    """A request or a failure, counted towards a group of its like. It points into its message, and holds no text.

    A message that has neither gets one with an empty span, which marks it as counted.
    """

    message = models.ForeignKey(Message, models.CASCADE, related_name="occurrences")
    start = models.PositiveIntegerField(default=0)
    end = models.PositiveIntegerField(default=0)
    # The first of its group. When that is erased, the rest are grouped anew.
    leader = models.ForeignKey("self", models.SET_NULL, null=True, related_name="members")
    vector = models.BinaryField(default=b"")  # as 16-bit floats, for the first few of a group
    grouped_by = models.CharField(max_length=500, default="")  # the embedding model, if there was one
    stage = models.PositiveSmallIntegerField(choices=Stage.choices, default=Stage.NEW, db_index=True)
    memory_id = models.CharField(max_length=200, default="")  # its group's note, which may since have been deleted

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return self.message.text[self.start : self.end]


class Purpose(models.TextChoices):
    EXTRACT = "extract"
    RECONCILE = "reconcile"
    RECURRING = "recurring"
    CUES = "cues"
    UNLESS = "unless"
    PLAYBOOK = "playbook"
    BRIEFING = "briefing"


class Outcome(models.TextChoices):
    STARTED = "started"  # still running, or its process was killed
    OK = "ok", "OK"
    FAILED = "failed"
    TIMEOUT = "timeout"
    LIMIT = "limit", "Usage limit"
    LOGGED_OUT = "logged-out", "Logged out"
    DENIED = "denied"  # the account may not use this model
    OFFLINE = "offline"
    DOWN = "down", "Server error"
    TOO_LONG = "too-long", "Too long"


class ModelCall(models.Model):
    """The ledger. A row is written before its call starts, so that the cap holds whatever happens."""

    started = models.DateTimeField(default=timezone.now, db_index=True)
    purpose = models.CharField(max_length=10, choices=Purpose.choices)
    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    outcome = models.CharField(max_length=10, choices=Outcome.choices, default=Outcome.STARTED)
    error = models.TextField(default="")
    input_tokens = models.PositiveIntegerField(default=0)
    output_tokens = models.PositiveIntegerField(default=0)
    cost_usd = models.FloatField("reported cost", default=0)
    seconds = models.FloatField(default=0)
    automated = models.BooleanField(default=False)  # for a session that a program ran

    def __str__(self) -> str:
        return f"{self.purpose} call ({self.outcome})"
