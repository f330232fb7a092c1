"""The seam between the gateway and a model. A new kind of model is one class that fits `Backend`."""

from dataclasses import dataclass, field
from typing import Protocol

from pydantic.json_schema import JsonSchemaValue


@dataclass(frozen=True)
class ModelQuestion:
    instructions: str
    message: str
    schema: JsonSchemaValue | None  # None asks for prose
    timeout: float


@dataclass(frozen=True)
class TokenUsage:
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0


@dataclass(frozen=True)
class ModelAnswer:
    text: str  # JSON, if the question had a schema; the gateway validates it
    usage: TokenUsage = field(default_factory=TokenUsage)


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`."""

    name: str
    ok: bool
    detail: str
    fix: str = ""


class Backend(Protocol):
    @property
    def name(self) -> str:
        """What a message calls it, such as "claude"."""

    @property
    def model(self) -> str:
        """The model that it asks for."""

    @property
    def account(self) -> str:
        """Tells its outages from those of other logins and servers. Empty for Claude Code's usual login."""

    @property
    def login_fix(self) -> str:
        """What the user should do when it is logged out."""

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        """Make one call, with no tools, that leaves no trace. Raises the ModelError that says what a failure means."""

    def is_logged_in(self) -> bool | None:
        """Return whether it is logged in, or None if only a call can tell."""

    def examine(self) -> list[Finding]:
        """Find out whether it is ready and who pays, with no model call."""
