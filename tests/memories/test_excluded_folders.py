"""The ways in which people write a list of folders to exclude."""

import pytest

from memories import projects
from memories.errors import MememError
from memories.projects import excluded_folders


def excluded(home, *names):
    return [projects.scope_of(str(home.path / name)).excluded for name in names]


@pytest.mark.parametrize(
    "text",
    [
        "~/clients/*:~/secret",
        "$HOME/clients/*:${HOME}/secret/",
        '"$HOME"/clients/*:"$HOME"/secret',
        "clients/*:secret",
        "clients/* secret/*",
        "./clients/**,**/secret/**",
        "~/clients/*,~/secret",
        " ~/clients/ ,  ~/secret , ",
        "~/clients/*;~/secret;",
        "~/clients ~/secret",
        "~/clients/*\r\n~/secret\r\n",
        "acme,secret",
        "acme secret",
        "acme\uff0csecret",
        '["~/clients/*", "~/secret"]',
        "['acme','secret']",
        "[~/clients/*, ~/secret]",
        "[acme, secret]",
        "(~/clients/* ~/secret)",
        "'~/clients/*:~/secret'",
        '"acme:secret"',
        "\u201c~/clients/*\u201d, \u201c~/secret\u201d",
        "~/{clients,secret}",
        "~/clients/{acme, globex}:~//secret/.",
        "~/clients/**/acme:~/shop/../SECRET",
    ],
)
def test_a_list_excludes_what_it_names_and_no_more(home, text):
    home.configure(MEMEM_EXCLUDE=text)

    assert excluded(home, "clients/acme/api", "secret/plans", "shop") == [True, True, False]
    assert not excluded_folders.current().mistakes


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("[acme]", "work/[acme]"),
        ("~/work/[acme]", "work/[acme]"),
        (r"~/work/\[acme\]/*", "work/[acme]/api"),
        ("~/work/[acme] portal", "work/[acme] portal"),
        ("~/client[12]", "client2"),
        ("~/Acme, Inc/*", "Acme, Inc/api"),
        ("Acme, Inc", "Acme, Inc"),
        ("~/My Work", "My Work"),
        (r"~/My\ Work", "My Work"),
        ("~/O'Neill (old)", "O'Neill (old)"),
        ("~/{acme}", "{acme}"),
    ],
)
def test_a_name_may_have_any_marks_and_is_kept_as_it_was_meant(home, text, folder):
    home.configure(MEMEM_EXCLUDE=text)
    excluded_folders.keep_those_in_settings()
    home.configure(MEMEM_EXCLUDE="")

    assert excluded(home, folder, "work/a") == [True, False]
    assert not excluded_folders.current().mistakes


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("$CLIENTS/*", "not set"),
        ("%USERPROFILE%/clients", "not set"),
        (r"C:\Users\me\clients", "Windows"),
        ("C:/Users/me/clients", "Windows"),
        ("https://example.com/acme/api", "address"),
        ("git@example.com:acme/api.git", "address"),
        ("~/clients/*:!~/clients/mine", "with !"),
        ("acme|globex", "regular expression"),
        ("~clients/*", "followed by /"),
        ("../clients", "relative"),
        ("~/clients/{acme", "not closed"),
        pytest.param("a," * 20_000, "too long", id="too long"),
    ],
)
def test_what_cannot_be_understood_is_named(home, text, why):
    home.configure(MEMEM_EXCLUDE=text)

    [reason] = excluded_folders.current().mistakes.values()
    assert why in reason


def test_the_variable_adds_to_the_list_in_the_file(home):
    (home.state / "config.toml").write_text('exclude = ["$HOME/clients/*, ~/secret", "My Work"]')
    home.configure(MEMEM_EXCLUDE="other")

    assert excluded(home, "clients/acme", "secret", "My Work", "other", "work") == [True, True, True, True, False]
    with pytest.raises(MememError, match="Take it out there first"):
        excluded_folders.lift(["~/clients/*"])
