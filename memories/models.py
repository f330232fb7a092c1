"""The mirror of the vault, and the few facts about memories that only the database holds."""

from collections.abc import Iterable, Sequence
from dataclasses import fields

from django.db import connection, models
from django.db.models import Q
from django.utils import timezone

from memories.notes.note import Kind, Note, SourceType, Status


class ProjectManager(models.Manager["Project"]):
    def register(self, names: Iterable[str]) -> None:
        """Give each of these names a row, unless it has one."""
        self.bulk_create([Project(name=name) for name in set(names)], ignore_conflicts=True)


class Project(models.Model):
    """A project, derived from the vault's facts by `memories.projects`.

    Its name is its key, so `row.project_id` is the name and costs no query. The empty name stands for no project.
    """

    name = models.CharField(max_length=200, primary_key=True)
    excluded = models.BooleanField(default=False)  # by its switch
    record = models.JSONField(default=dict)  # its part of projects.json, from which that file can be rebuilt

    objects = ProjectManager()

    def __str__(self) -> str:
        return self.name


class ProjectField(models.ForeignKey[Project, Project]):
    """A foreign key to Project that registers a new name when its row is saved, since any note may name one."""

    empty_strings_allowed = True  # so the default is no project

    def pre_save(self, model_instance: models.Model, add: bool) -> str:
        name: str = super().pre_save(model_instance, add)
        if not self.is_cached(model_instance):  # a row that was given its Project needs no query
            Project.objects.register([name])
        return name


class SessionLocation(models.Model):
    """Where a session has been, as its hooks saw it."""

    id = models.CharField(max_length=16, primary_key=True)  # a digest of the session's id
    start = models.TextField(default="")  # its first folder
    present = models.TextField(default="")
    ended = models.BooleanField(default=False)
    keys = models.JSONField(default=dict)  # the key of each repository that it was in, by its root
    updated = models.DateTimeField(auto_now=True)


class BranchFootprint(models.Model):
    """The part of an unmerged branch's work that a note is about. See `memories.curation.footprints`."""

    memory_id = models.CharField(max_length=200, unique=True)
    git_dir = models.TextField()
    base = models.CharField(max_length=64)
    marks = models.JSONField()


class MemoryManager(models.Manager["Memory"]):
    def active(self) -> models.QuerySet["Memory"]:
        return self.filter(status=Status.ACTIVE)

    def named(self, ids: Sequence[str]) -> models.QuerySet["Memory"]:
        """By whole id, or by its first eight characters or more, or by the file name in a [[link]]."""
        wanted = Q(id__in=ids[:200]) | Q(path__in=[f"memories/{id}.md" for id in ids[:200]])
        for id in ids[:200]:
            if len(id) >= 8:  # a range can use the index, which LIKE cannot
                wanted |= Q(id__gt=id, id__lt=f"{id}\U0010ffff")
        return self.filter(wanted)


class Memory(models.Model):
    """A note as recall may show it: redacted, and held if the scanner objects. Only `rows` writes it."""

    key = models.AutoField(primary_key=True)  # the search indexes need an integer
    id = models.CharField(max_length=200, unique=True)
    title = models.TextField()
    content = models.TextField()
    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    tags = models.JSONField(default=list)
    related = models.JSONField(default=list)
    created = models.DateField()
    updated = models.DateField()
    source_type = models.CharField("source", max_length=10, choices=SourceType.choices)
    source_session = models.CharField(max_length=200, db_index=True)
    importance = models.PositiveSmallIntegerField()
    status = models.CharField(max_length=10, choices=Status.choices)
    valid_to = models.DateField(null=True)
    contradicts = models.JSONField(default=list)
    kind = models.CharField(max_length=10, choices=Kind.choices)
    cues = models.JSONField(default=list)
    paths = models.JSONField(default=list)
    evidence = models.TextField()
    said_by = models.CharField(max_length=10)
    said_at = models.DateTimeField(null=True)
    sessions = models.PositiveIntegerField(default=0)
    branch = models.CharField(max_length=200)
    replaced_by = models.CharField(max_length=200, db_index=True)
    see_also = models.JSONField(default=list)
    reason = models.TextField()
    checksum = models.CharField(max_length=64)
    reviewed = models.CharField(max_length=64)
    commands = models.JSONField(default=list)
    errors = models.JSONField(default=list)
    must_run = models.JSONField(default=list)
    must_have = models.JSONField(default=list)
    must_not_have = models.JSONField(default=list)
    must_change = models.JSONField(default=list)
    on_branches = models.JSONField(default=list)
    unless = models.JSONField(default=list)
    at_finish = models.BooleanField(default=False)
    guard = models.BooleanField(default=False)
    pinned = models.BooleanField(default=False)
    only_on_branch = models.CharField(max_length=200, default="")
    replaces_on_merge = models.JSONField(default=list)
    triggers_checked = models.BooleanField(default=False)
    conditions_checked = models.BooleanField(default=False)
    self_armed = models.BooleanField(default=False)

    path = models.TextField(db_index=True)  # relative to the vault's memem/ folder
    file_hash = models.CharField(max_length=64)
    fingerprint = models.CharField(max_length=24, db_index=True)
    text_hash = models.CharField(max_length=24)  # of the text that its vector is made from
    revision = models.BigIntegerField(db_index=True)  # Revision.current() when the row last changed
    by_human = models.BooleanField(default=False)  # a person wrote, edited or approved it
    needs_review = models.BooleanField(default=False)  # held, or active and in conflict
    needs_cues = models.BooleanField(default=False)
    needs_triggers = models.BooleanField(default=False)
    needs_comparing = models.BooleanField(default=False)  # tidying has yet to look for its near-duplicates
    first_seen = models.DateField(default=timezone.localdate)
    has_paths = models.BooleanField(default=False)
    pending = models.BooleanField(default=False)  # mining has yet to set it beside its neighbours
    missing_paths = models.JSONField(default=list)  # its `paths` that have left the repository
    missing_since = models.DateField(null=True)  # when tidying first found all of them gone
    dated = models.BooleanField(default=True)  # False: the note states no date, so its dates only serve to sort it

    objects = MemoryManager()

    class Meta:
        verbose_name_plural = "memories"
        indexes = [
            models.Index(fields=["status", "project", "-importance", "-updated"], name="memory_by_project"),
            models.Index(fields=["-updated", "-key"], name="memory_by_date"),
            models.Index(fields=["kind", "project", "status", "-importance"], name="memory_by_kind"),
            models.Index(fields=["key"], condition=Q(needs_review=True), name="memory_to_review"),
            models.Index(fields=["key"], condition=Q(needs_cues=True), name="memory_to_cue"),
            models.Index(fields=["key"], condition=Q(needs_triggers=True), name="memory_to_trigger"),
            models.Index(fields=["key"], condition=Q(needs_comparing=True), name="memory_to_compare"),
            models.Index(fields=["key"], condition=Q(pending=True), name="memory_pending"),
            models.Index(fields=["project"], condition=Q(has_paths=True), name="memory_with_paths"),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def short_id(self) -> str:
        return self.id[:8]

    @property
    def forgotten(self) -> bool:
        """Only a person retires a memory without a successor, so mining must not bring it back."""
        return self.status == Status.DEPRECATED and not self.replaced_by

    def as_note(self) -> Note:
        return Note(**{field.name: self.serializable_value(field.name) for field in fields(Note)})


class Revision(models.Model):
    """One counter that rises with every change to the mirror, so that a cache knows when to look again."""

    value = models.BigIntegerField(default=0)

    @classmethod
    def current(cls) -> int:
        # In plain SQL, which is ten times faster: every hook asks, and so do the server's threads while idle.
        with connection.cursor() as cursor:
            cursor.execute("SELECT coalesce(max(value), 0) FROM memories_revision")
            return int(cursor.fetchone()[0])

    @classmethod
    def advance(cls) -> int:
        if not cls.objects.filter(pk=1).update(value=models.F("value") + 1):
            cls.objects.create(pk=1, value=1)
        return cls.current()


class NoteFile(models.Model):
    """What was last seen at a path, whether or not it gave a memory."""

    path = models.TextField(primary_key=True)
    stamp = models.CharField(max_length=80)
    problem = models.TextField(default="", db_index=True)
    copy_of = models.CharField(max_length=200, default="", db_index=True)  # the memory that it repeats


class Embedding(models.Model):
    """A text's vector, kept by content so that renames and rebuilds cost nothing."""

    model = models.CharField(max_length=500)
    text_hash = models.CharField(max_length=24)
    vector = models.BinaryField()  # 16-bit floats

    class Meta:
        constraints = [models.UniqueConstraint(fields=["model", "text_hash"], name="one_vector_per_text")]


class EmbeddingFailure(models.Model):
    """Why an embedding model last failed to load, for the processes that report on search without loading it."""

    model = models.CharField(primary_key=True, max_length=500)
    reason = models.TextField()


class Usage(models.Model):
    """How often a memory proved useful. Kept by id, so that it outlives a rebuild of the mirror."""

    memory_id = models.CharField(max_length=200, primary_key=True)
    count = models.PositiveIntegerField(default=0)
    last_used = models.DateTimeField(default=timezone.now)


class Match(models.Model):
    """When a memory last fitted a prompt, a file, a command or an error."""

    memory_id = models.CharField(max_length=200, primary_key=True)
    day = models.DateField()


class WorkDay(models.Model):
    """A day on which a project's memories had the chance to match."""

    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    day = models.DateField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "day"], name="one_row_per_work_day")]


class RepeatCause(models.TextChoices):
    SAID_AGAIN = "said", "You said it again"
    ERROR_AGAIN = "error", "Its error came back"


class Repeat(models.Model):
    """A session in which a memory failed to do its job."""

    memory_id = models.CharField(max_length=200)
    session = models.CharField(max_length=200)
    cause = models.CharField(max_length=10, choices=RepeatCause.choices)
    timestamp = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["memory_id", "session"], name="one_repeat_per_session")]


class ProposalKind(models.TextChoices):
    MERGE = "merge", "These say much the same"
    WIDEN = "widen", "Two projects have learned this"
    PATHS_GONE = "paths_gone", "Its files are gone"
    UNUSED = "unused", "It is never needed"
    PIN = "pin", "It keeps being missed"
    GUARD = "guard", "It could be a guard"
    REWOUND = "rewound", "It was taken back"
    BRANCH_ABANDONED = "branch_abandoned", "Its branch was abandoned"
    SHARED_OUTDATED = "shared_outdated", "Its shared copy is out of date"
    INSTRUCTION = "instruction", "A file of instructions misleads the agent"


class Proposal(models.Model):
    """Something that memem would do if the user agreed. A settled one stays, so that it is not made again."""

    class State(models.TextChoices):
        OPEN = "open"
        ACCEPTED = "accepted"
        DISMISSED = "dismissed"

    identity = models.CharField(max_length=64, unique=True)
    kind = models.CharField(max_length=20, choices=ProposalKind.choices)
    memory_ids = models.JSONField(default=list)
    subject = models.TextField(default="")
    reason = models.TextField()
    state = models.CharField(max_length=10, choices=State.choices, default=State.OPEN, db_index=True)

    def __str__(self) -> str:
        return self.get_kind_display()


class Absence(models.Model):
    """What only the row knew of a note that has left the vault, kept for its return."""

    memory_id = models.CharField(max_length=200, primary_key=True)
    columns = models.JSONField()


class EventManager(models.Manager["Event"]):
    def standing(self) -> models.QuerySet["Event"]:
        """Those that have not been undone, and are no undo themselves."""
        return self.filter(undone_by="").exclude(change__in=self.filter(undone_by__gt="").values("undone_by"))


class Event(models.Model):
    """One line of the audit trail. `before` is the version of the note that it ended."""

    timestamp = models.DateTimeField(default=timezone.now, db_index=True)
    op = models.CharField("action", max_length=20)
    actor = models.CharField(max_length=10)  # "user", "miner", "import" or "vault" (an edit of the file)
    change = models.CharField(max_length=32, db_index=True)  # events that share it are undone together
    memory_id = models.CharField(max_length=200, db_index=True)
    title = models.TextField()
    project = ProjectField(Project, models.PROTECT, db_column="project", db_index=False)
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)
    label = models.TextField(default="")  # of its change set
    undone_by = models.CharField(max_length=32, default="", db_index=True)  # the change set that took it back

    objects = EventManager()

    def __str__(self) -> str:
        return f"{self.op} {self.title}"


class Playbook(models.Model):
    """What a project's playbook page needs beyond its memories."""

    project = models.OneToOneField(Project, models.CASCADE, db_column="project", primary_key=True)
    outdated = models.BooleanField(default=True)  # a memory changed since the page was written
    stamp = models.CharField(max_length=80, default="")  # of the page as memem last left it
    overview = models.JSONField(default=list)  # the model's [{"text", "sources": {id: fingerprint}}]
    refined_from = models.JSONField(default=list)  # fingerprints of the notes that the model last saw


class ArrivalCursor(models.Model):
    """How far notes from other machines have been looked through. It has one row; without it, all are again."""

    memory_key = models.BigIntegerField(default=0)
    event_id = models.BigIntegerField(default=0)


class ImportedPath(models.Model):
    """A file or folder that has been imported, and so is not suggested again."""

    path = models.TextField(primary_key=True)


class SharedFolder(models.Model):
    """A checkout that notes were shared into, whose copies are watched for going out of date."""

    path = models.TextField(primary_key=True)


class TriedRule(models.Model):
    """A rule that has had its trial on past sessions, which it gets again only if its checks or its quote change."""

    memory_id = models.CharField(max_length=200, primary_key=True)
    digest = models.CharField(max_length=16)
