"""One address for a repository, however its URL is spelled."""

import hashlib
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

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
