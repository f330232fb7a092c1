"""Which files Claude may have memem import. The user's own `import` command may read anything."""

import re
from pathlib import Path

_OPEN_NAMES = (".claude", ".claude-mem", ".codex", ".cursor", ".cursorrules", ".github")  # hidden, but hold notes
_KEY_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", "gcloud"}  # even as the project
_KEY_FILE = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:pem|key|p12|pfx|ppk|jks|keystore|kdbx|env|gpg|asc)"
    r"|(?:(?:.*[_.-])?(?:credentials?|secrets?|service.account)"
    r"|(?:(?:api|ssh|access|auth|deploy|private)[_.-])?(?:passwords?|tokens?|keys?))(?:\.(?!md$)\w+)?"
    r"|auth\.json|keychains",
    re.IGNORECASE,
)


def refusal(path: Path, project_root: Path | None) -> str:
    """Why this path is off limits, with symlinks resolved. Empty if it is not."""
    real = path.resolve()
    # A session that was started at the top of the disk has no project to speak of.
    bases = [*([project_root.resolve()] if project_root and project_root.name else []), Path.home().resolve()]
    if not (base := next((each for each in bases if real.is_relative_to(each)), None)):
        return "it is outside the home folder and the project"
    for name in [*_KEY_FOLDERS.intersection(base.parts), *real.relative_to(base).parts]:
        if _KEY_FILE.fullmatch(name) or (name.startswith(".") and name.lower() not in _OPEN_NAMES):
            return f"{name} may hold credentials"
    return ""
