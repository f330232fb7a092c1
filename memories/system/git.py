"""The one way to git: running it, finding the repository that a folder is in, and telling it by its remote.

Every hook asks for its repository, so that is read from `.git`. Git runs only when the files behind an answer change.
"""

import hashlib
import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from memories.errors import MememError
from memories.system.files import stamp_at

_REFTABLE_BRANCH = ".invalid"  # what the HEAD file names in a repository that keeps its refs in reftables
NO_BRANCH = ("", "HEAD", _REFTABLE_BRANCH)  # what an agent may report as the branch when it knows none

_HOOK_SECONDS = 3
# Other GIT_ variables, which a git hook's process inherits, would lead git to another repository.
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class GitError(MememError):
    """Git gave no answer, so nothing may be concluded."""


def run(folder: Path, *arguments: str, may_find_nothing: bool = False, timeout: int = 20) -> str:
    """Run git in a folder and return its output. It takes no optional lock, so it never blocks the user's own git."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name in _KEPT_VARIABLES}
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git cannot be run in {folder}: {error}") from None
    if done.returncode != 0 and not (may_find_nothing and done.returncode == 1):
        raise GitError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


@dataclass(frozen=True)
class GitConfig:
    """What memem needs of a repository's configuration."""

    addresses: list[str] = field(default_factory=list)  # of its main remote, each as host/owner/name
    project: str = ""  # `git config memem.project NAME`
    merge_driver: str = ""  # for a vault: the command that merges two versions of a note
    stamps: dict[str, str] = field(default_factory=dict)  # of the files that it was read from


@dataclass(frozen=True)
class Repository:
    root: Path  # of this checkout, which may be a worktree
    git_dir: Path  # this checkout's own
    common_dir: Path  # the one that all its worktrees share

    @property
    def name(self) -> str:
        return self.main_folder.name.removesuffix(".git")

    @property
    def main_folder(self) -> Path:
        """The checkout that the worktrees belong to, or the repository itself if it is bare or kept elsewhere."""
        return self.common_dir.parent if self.common_dir.name.startswith(".") else self.common_dir

    @property
    def branch(self) -> str:
        """The branch that this checkout is on. It is empty when HEAD is detached, or git cannot tell."""
        head = _text(self.git_dir / "HEAD").removeprefix("ref: ")
        if head == f"refs/heads/{_REFTABLE_BRANCH}":
            try:
                head = _reftable_head(self.git_dir, stamp_at(self.git_dir / "reftable" / "tables.list"))
            except GitError:
                return ""
        return head.removeprefix("refs/heads/") if head.startswith("refs/heads/") else ""

    def config(self) -> GitConfig:
        """Return the configuration, and ask git only if one of its files has changed. Raises GitError."""
        known = _configs.get(self.common_dir)
        if not known or any(stamp_at(file) != stamp for file, stamp in known.stamps.items()):
            known = _configs[self.common_dir] = _read_config(self.common_dir)
        return known

    def set_config(self, key: str, value: str) -> None:
        run(self.root, "config", "--file", str(self.common_dir / "config"), key, value)


_configs: dict[Path, GitConfig] = {}


def repository_at(folder: Path) -> Repository | None:
    """Find the repository that a folder is in."""
    if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on names that are too long
        return None
    folder = Path(os.path.realpath(folder))
    for root in (folder, *folder.parents):
        if git_dir := _git_dir(root):
            # A dotfiles repository in the home folder must not swallow every folder under it.
            if root != folder and is_home(root):
                return None
            return Repository(root, git_dir, Path(os.path.realpath(git_dir / _text(git_dir / "commondir"))))
    return None


def is_rebasing(folder: Path) -> bool:
    repository = repository_at(folder)
    return bool(repository and any(repository.common_dir.glob("rebase-*")))


def superproject(repository: Repository) -> Repository | None:
    """Find the repository that this one is a submodule of."""
    outer = repository_at(repository.root.parent)
    if not outer:
        return None
    paths = re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', _text(outer.root / ".gitmodules"))
    return outer if repository.root.relative_to(outer.root).as_posix() in paths else None


def is_home(folder: Path) -> bool:
    return os.path.realpath(folder) == os.path.realpath(Path.home())


@lru_cache(maxsize=100)
def _reftable_head(git_dir: Path, stamp: str) -> str:
    arguments = ("--git-dir=.", "symbolic-ref", "--quiet", "HEAD")
    return run(git_dir, *arguments, may_find_nothing=True, timeout=_HOOK_SECONDS).strip()


def _read_config(common_dir: Path) -> GitConfig:
    own = common_dir / "config"
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    # These may not exist yet. They are stamped before git reads them, so that a change meanwhile is noticed.
    usual = [own, Path.home() / ".gitconfig", user / "git" / "config", ssh_config()]
    stamps = {str(file): stamp_at(file) for file in usual}
    # The include reads the repository's own file even where git would pass it over, as in a partial copy.
    options = (f"--git-dir={common_dir}", "-c", f"include.path={own}")
    fields = run(common_dir, *options, "config", "--list", "--show-origin", "-z", timeout=_HOOK_SECONDS).split("\0")
    values: dict[str, list[str]] = defaultdict(list)
    for origin, entry in zip(fields[0::2], fields[1::2], strict=False):
        key, _, value = entry.partition("\n")
        values[key].append(value)
        if origin.startswith("file:"):
            file = origin.removeprefix("file:")
            stamps.setdefault(file, stamp_at(file))
    return GitConfig(
        addresses=main_addresses(values, common_dir.parent),
        project=values.get("memem.project", [""])[-1],
        merge_driver=values.get("merge.memem.driver", [""])[-1],
        stamps=stamps,
    )


def _git_dir(root: Path) -> Path | None:
    dot_git = root / ".git"
    # Git asks for HEAD too. Codex's sandbox puts an empty .git into each folder that it may write to, /tmp included.
    if os.path.lexists(dot_git / "HEAD"):
        return dot_git
    pointer = _text(dot_git)
    return root / pointer.removeprefix("gitdir:").strip() if pointer.startswith("gitdir:") else None


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace").strip()
    except OSError:
        return ""


LOCAL_HOST = "local-"  # begins the made-up host of a remote that is a folder

_URL = re.compile(r"(?P<scheme>[\w+]+)://(?:[^/]*@)?(?P<host>[^/]+?)(?::\d*)?/(?P<path>.*)")
_SCP_LIKE = re.compile(r"(?:[^/]*@)?(?P<host>[^/:]+):(?!//)(?P<path>.*)")
# Each turns a hosting service's other spellings into its usual one.
_SPELLINGS = [
    (r"^(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/", "dev.azure.com/"),
    (r"^([^./]+)\.visualstudio\.com/(?:defaultcollection/)?", r"dev.azure.com/\1/"),
    (r"^(dev\.azure\.com/[^/]+)/_git/([^/]+)$", r"\1/\2/\2"),  # a repository that has its project's name
    (r"/_git/", "/"),
    (r"^(?:www|ssh|altssh)\.(?=[^/]+\.)", ""),
]
_BITBUCKET_SERVER = re.compile(r"^(?:[^/]+/)?scm/(?=[^/]+/[^/]+$)")  # only over HTTP


def ssh_config() -> Path:
    return Path.home() / ".ssh" / "config"


def main_addresses(config: dict[str, list[str]], root: Path) -> list[str]:
    """Return the addresses of `origin`, or else of the first remote. A second may be another project's template."""
    urls_by_remote = {}
    rewrites: dict[str, str] = {}
    for key, values in config.items():
        if remote := re.fullmatch(r"remote\.(.*)\.url", key):
            urls_by_remote[remote[1]] = values
        elif rule := re.fullmatch(r"url\.(.*)\.insteadof", key):
            rewrites |= dict.fromkeys(values, rule[1])
    if not urls_by_remote:
        return []
    name = "origin" if "origin" in urls_by_remote else next(iter(urls_by_remote))
    urls = urls_by_remote[name]
    # A push URL of another name is a way to turn pushing off, such as "no_push", and many repositories may share it.
    push_urls = [url for url in config.get(f"remote.{name}.pushurl", []) if Path(url).stem == Path(urls[0]).stem]
    found = []
    for url in filter(None, dict.fromkeys(urls + push_urls)):
        found += _addresses(url, rewrites, root)
    return list(dict.fromkeys(found))


def _addresses(url: str, rewrites: dict[str, str], root: Path) -> list[str]:
    """Spell a URL as host/owner/name, without credentials. `rewrites` are git's `insteadOf` rules.

    What is written may name a real host as well as where it leads, as with a mirror. Then both are given.
    """
    prefix = max((each for each in rewrites if url.startswith(each)), key=len, default="")
    target = rewrites.get(prefix, "") + url.removeprefix(prefix)
    found = [_address(target, follow_alias=True) or _folder_address(root / target.removeprefix("file://"))]
    written = _address(url, follow_alias=False)
    if "." in written.partition("/")[0]:
        found.append(written)
    return found


def usual_spelling(address: str) -> str:
    for pattern, replacement in _SPELLINGS:
        address = re.sub(pattern, replacement, address)
    return address


def _address(url: str, *, follow_alias: bool) -> str:
    parts = _URL.fullmatch(url) or _SCP_LIKE.fullmatch(url)
    if not parts or url.startswith("file:"):
        return ""
    host = parts["host"]
    path = unquote(parts["path"]).lower().strip("/").removesuffix(".git")
    if url.startswith("http") and "://" in url:
        path = _BITBUCKET_SERVER.sub("", path)
    elif follow_alias:
        host = _ssh_host(host)
    return usual_spelling(f"{host.lower()}/{path}")


def _folder_address(folder: Path) -> str:
    """Make up an address for a remote that is a folder. Addresses go into the vault, which holds no local path."""
    path = Path(str(folder.resolve()).removesuffix(".git"))
    return f"{LOCAL_HOST}{hashlib.sha256(bytes(path.parent)).hexdigest()[:8]}/{path.name.lower()}"


def _ssh_host(alias: str) -> str:
    """Return the host that an SSH alias stands for. `ssh -G` only prints its settings, and connects to nothing."""
    if not ssh_config().is_file():
        return alias
    command = ["ssh", "-G", "-F", str(ssh_config()), "-o", "CanonicalizeHostname=no", "--", alias]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=2, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return alias
    host = re.search(r"(?m)^hostname (\S+)", done.stdout.decode(errors="replace"))
    return host[1] if host else alias
