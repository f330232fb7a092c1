"""One of an agent's configuration files, changed in memory and then saved the way that it was written."""

import tomllib
from pathlib import Path
from typing import Any

from hooks.connect import json_text
from memories.errors import MememError
from memories.system.files import decode, encoding_of, write_atomically

MAX_BYTES = 2_000_000


class ConfigFile:
    """`text` is there to be edited. A missing file counts as an empty one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_json = path.suffix == ".json"
        self._blank = "{}\n" if self._is_json else ""
        try:
            self._found = self._bytes()
            self.text = decode(self._found)
            if self._is_json and not self.text.strip():
                self.text = self._blank
            self._load()
        except OSError as error:
            raise MememError(f"{path} cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise MememError(f"{path} cannot be read: {error}") from None
        self._original = self.text

    def get(self, kind: type, *keys: str) -> Any:
        """The value under these keys, which must be a `kind`, or an empty one."""
        parent = self.get(dict, *keys[:-1]) if keys else {}
        value = parent.get(keys[-1], kind()) if keys else self._load()
        if not isinstance(value, kind):
            wanted = "a list" if kind is list else "a group of settings"
            raise MememError(f"{self.path} cannot be read: {'.'.join(keys) or 'its content'} should be {wanted}")
        return value

    @property
    def is_changed(self) -> bool:
        return self.text != self._original

    def save(self, *, remove_if_empty: bool = False) -> None:
        if not self.is_changed:
            return
        try:
            self._load()
        except ValueError as error:
            raise MememError(f"{self.path} is laid out in a way that memem cannot edit ({error})") from None
        try:
            if remove_if_empty and self.text == self._blank and not self.path.is_symlink():
                self.path.unlink()
                return
            self.path.parent.mkdir(parents=True, exist_ok=True)
            text = self.text.replace("\n", "\r\n") if b"\r" in self._found else self.text
            write_atomically(self.path, text.encode(encoding_of(self._found)), check=self._refuse_if_edited)
        except OSError as error:
            raise MememError(f"{self.path} cannot be written: {error.strerror}") from None

    def _load(self) -> Any:
        return json_text.load(self.text) if self._is_json else tomllib.loads(self.text)

    def _bytes(self) -> bytes:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""

    def _refuse_if_edited(self) -> None:
        if self._bytes() != self._found:
            raise MememError(f"{self.path} was changed by another program just now; try again")
