"""The promise to programs: what was written against a release keeps working."""

import inspect
import sys
from functools import reduce
from importlib import import_module
from inspect import Parameter

from tests.support.tools import FIXTURES, ROOT

# A line is `module`, `module:name` or `module:name(arguments)`, where `=` marks an argument that has a default.
RELEASED = (FIXTURES / "release-0.1" / "names.txt").read_text("utf-8").splitlines()


def member(owner, name):
    """Schemas and forms keep their fields in a table of their own."""
    fields = {**getattr(owner, "model_fields", {}), **getattr(owner, "base_fields", {})}
    return fields[name] if name in fields else getattr(owner, name)


def check_calls(function, arguments):
    """Every call that the released signature took must still bind, each argument to its own name."""
    signature = inspect.signature(function)
    names = [each.rstrip("=") for each in arguments if not each.startswith("*")]
    positional = []
    for each in arguments:
        if each.startswith("*"):
            break
        positional.append(each.rstrip("="))
    by_position = [
        each.name
        for each in signature.parameters.values()
        if each.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    ]
    assert by_position[: len(positional)] == positional, f"its arguments are now {signature}"
    signature.bind(**dict.fromkeys(names))
    signature.bind(**dict.fromkeys(each for each in arguments if each.isidentifier()))
    kinds = {each.kind for each in signature.parameters.values()}
    for each in arguments:
        if each.startswith("**"):
            assert Parameter.VAR_KEYWORD in kinds, f"it no longer takes {each}"
        elif each.startswith("*") and each != "*":
            assert Parameter.VAR_POSITIONAL in kinds, f"it no longer takes {each}"


def fault_in(line):
    path, has_arguments, arguments = line.removesuffix(")").partition("(")
    module, _, name = path.partition(":")
    try:
        found = reduce(member, filter(None, name.split(".")), import_module(module))
        if has_arguments:
            check_calls(found, [each for each in arguments.split(", ") if each])
    except (ImportError, AttributeError, TypeError, AssertionError) as error:
        return f"{line}: {error}"
    return ""


def test_every_released_name_imports_and_takes_its_released_arguments(home):
    assert list(filter(None, map(fault_in, RELEASED))) == []


def test_a_lost_name_or_a_changed_signature_is_noticed(home):
    assert fault_in("memories.store:gone")
    assert fault_in("memories.store:change(who)")
    assert fault_in("memories.store:change(actor=)")


def test_an_old_path_works_as_a_programs_first_import(bare_home):
    script = "import memem_site.upkeep, mining.lines; from memories import store; print(store.change.__name__)"
    setup = "import django; django.setup(); "
    env = {"PYTHONPATH": str(ROOT), "DJANGO_SETTINGS_MODULE": "memem_site.settings"}

    assert bare_home.run(sys.executable, "-c", setup + script, **env).stdout == "change\n"
    assert bare_home.run(sys.executable, "-c", "import mining.lines", **env).returncode == 0
