"""What an entry of a note's `paths` stands for. It is a file, a folder or a glob."""

from fnmatch import fnmatchcase

from memories.system import braces


def plain(pattern: str) -> str:
    """One spelling for an entry."""
    return pattern.replace("\\", "/").removeprefix("./").rstrip("/")


def alternatives(entry: str) -> list[str]:
    """In their plain spelling, one for each choice in the entry's braces."""
    return [plain(each) for each in braces.expand(entry)]


def covers(entry: str, file: str) -> bool:
    """Whether the entry names this file or a folder above it, or is a glob that fits it."""
    return any(file == path or file.startswith(f"{path}/") or fits_glob(file, path) for path in alternatives(entry))


def fits_glob(file: str, glob: str) -> bool:
    if "*" not in glob:
        return False
    glob = glob.replace("[", "[[]")  # brackets are common in route folders, and rare as a glob
    return fnmatchcase(file, glob) or fnmatchcase(file, glob.replace("**/", ""))
