from collections import Counter

from tests.support.tools import ROOT

PACKAGES = ("memories", "mining", "recall", "hooks", "memem_site", "tests")


def test_no_folder_has_more_than_18_modules():
    modules = [file for name in PACKAGES for file in (ROOT / name).rglob("*.py") if file.name != "__init__.py"]

    sizes = Counter(file.parent for file in modules)

    assert sizes and {folder: size for folder, size in sizes.items() if size > 18} == {}
