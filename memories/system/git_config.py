"""What memem needs of a repository's configuration. Git is asked, and again only when one of its files changes."""

import os
import subprocess
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from memories.system import remotes, state
from memories.system.files import read_json, stamp_at, write_json

_FILE = "repositories.json"  # so that the first hook after a restart starts no git either
_MOST_KEPT = 500


@dataclass(frozen=True)
class Config:
    addresses: list[str] = field(default_factory=list)  # of its main remote
    project: str = ""  # `git config memem.project NAME`
    merge_driver: str = ""  # for a vault: the command that merges two versions of a note
    stamps: dict[str, str] = field(default_factory=dict)  # of the files that it was read from

    def is_current(self) -> bool:
        return bool(self.stamps) and all(stamp_at(file) == stamp for file, stamp in self.stamps.items())


_known: dict[Path, Config] = {}


def of(common_dir: Path) -> Config:
    """If git cannot be run, this is what it said last, or nothing."""
    config = _known.get(common_dir)
    if not (config and config.is_current()):
        stored = read_json(state.path(_FILE))
        config = Config(**stored.get(str(common_dir), {}))
        if not config.is_current():
            with suppress(OSError, subprocess.SubprocessError):
                config = _ask_git(common_dir)
                others = list(stored.items())[-_MOST_KEPT:]
                write_json(state.path(_FILE), dict(others) | {str(common_dir): asdict(config)})
        _known[common_dir] = config
    return config


def set_value(common_dir: Path, key: str, value: str) -> None:
    """Raises OSError or SubprocessError if git cannot do it."""
    _git("config", "--file", str(common_dir / "config"), key, value)


def _ask_git(common_dir: Path) -> Config:
    own = common_dir / "config"
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    # These may not exist yet. They are stamped before git reads them, so that a change meanwhile is noticed.
    usual = [own, Path.home() / ".gitconfig", user / "git" / "config", remotes.ssh_config()]
    stamps = {str(file): stamp_at(file) for file in usual}
    # The include reads the repository's own file even where git would pass it over, as in a partial copy.
    output = _git(f"--git-dir={common_dir}", "-c", f"include.path={own}", "config", "--list", "--show-origin", "-z")
    values: dict[str, list[str]] = defaultdict(list)
    fields = output.split("\0")
    for origin, entry in zip(fields[0::2], fields[1::2], strict=False):
        key, _, value = entry.partition("\n")
        values[key].append(value)
        if origin.startswith("file:"):
            file = origin.removeprefix("file:")
            stamps.setdefault(file, stamp_at(file))
    project = values.get("memem.project", [""])[-1]
    merge_driver = values.get("merge.memem.driver", [""])[-1]
    return Config(_addresses(values, common_dir.parent), project, merge_driver, stamps)


def _addresses(values: dict[str, list[str]], root: Path) -> list[str]:
    """Of `origin`, or else the first remote. A second remote may be another project, such as a template."""
    sections = [key.removesuffix(".url") for key in values if key.startswith("remote.") and key.endswith(".url")]
    if not sections:
        return []
    remote = "remote.origin" if "remote.origin" in sections else sections[0]
    urls = values[f"{remote}.url"]
    # A push URL of another name is a way to turn pushing off, such as "no_push", and many repositories may share it.
    urls += [url for url in values.get(f"{remote}.pushurl", []) if Path(url).stem == Path(urls[0]).stem]
    rewrites = {
        prefix: key.removeprefix("url.").removesuffix(".insteadof")
        for key, prefixes in values.items()
        if key.startswith("url.") and key.endswith(".insteadof")
        for prefix in prefixes
    }
    found = [address for url in dict.fromkeys(urls) if url for address in remotes.addresses(url, rewrites, root)]
    return list(dict.fromkeys(found))


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=3, check=True)
    return done.stdout.decode(errors="replace")
