"""What the readers of Codex and Gemini share: both record a refusal, and a step back, apart from the words."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from mining.models import Role, TurnKind
from mining.sources.reader import LOOK_BACK_BYTES, Reader
from mining.sources.turns import Speech, Turn


class ConnectedReader(Reader):
    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self.refused = ""  # the call that the user has just refused
        self.has_spoken = position > LOOK_BACK_BYTES  # in the part that is not looked at again
        self._uuids: list[str] = []  # of the turns that stand, in order
        self.prompt_places: list[int] = []  # where among those each prompt begins

    def turns(
        self, speeches: Iterable[Speech], *, uuid: str, said_at: datetime | None, branch: str = "", cwd: str = ""
    ) -> Iterator[Turn]:
        for turn in super().turns(speeches, uuid=uuid, said_at=said_at, branch=branch, cwd=cwd):
            self._uuids.append(turn.uuid)
            self.has_spoken = True
            yield turn

    def prompted(self, speeches: list[Speech]) -> list[Speech]:
        """Report each prompt. Refusing a call ends the agent's turn, so the reason is the prompt that follows."""
        self.prompt_places.append(len(self._uuids))
        if not (self.refused and speeches and (speeches[0].role, speeches[0].kind) == (Role.USER, TurnKind.TEXT)):
            return speeches
        call, self.refused = self.refused, ""
        return [replace(speeches[0], kind=TurnKind.REFUSAL, about=call), *speeches[1:]]

    def take_back_prompts(self, count: int) -> None:
        """Abandon the last prompts, and all that came of them."""
        if count > len(self.prompt_places):
            self.needs_whole_file = True
        if count > 0 and self.prompt_places:
            place = self.prompt_places[-count:][0]
            self.abandoned.update(self._uuids[place:])
            del self._uuids[place:], self.prompt_places[-count:]
            self.refused = ""

    def unknown(self, kind: str) -> None:
        self.skip(f"of unknown type or form {kind[:30]!r}")
