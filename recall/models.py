from django.db import models
from django.utils import timezone


class Trigger(models.TextChoices):
    START = "start", "Session start"
    RESET = "reset", "Context cleared"
    BRIEFING = "briefing", "First prompt"
    PROMPT = "prompt"
    FILE = "file"
    ERROR = "error", "Failed command"


class Delivery(models.Model):
    """What a session was given. It also tells a restarted server what each context has seen."""

    timestamp = models.DateTimeField(default=timezone.now)
    session = models.CharField(max_length=200, db_index=True)
    agent = models.CharField(max_length=200, default="")  # a subagent has a context of its own
    project = models.CharField(max_length=200)
    trigger = models.CharField(max_length=10, choices=Trigger.choices)
    cause = models.TextField(default="")  # the start of the prompt, the file or the error, redacted
    ids = models.JSONField(default=list)
    text = models.TextField(default="")

    class Meta:
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"{self.trigger} in {self.session[:8]}"
