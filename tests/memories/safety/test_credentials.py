"""Credentials in commands, and personal data in their output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.checks import triggers
from memories.safety.redaction import MASK, clean, clean_output, without_credentials_of
from tests.support.credential_forms import BY_LOOK, BY_PLACE

WEAK, RANDOM, WITH_SIGNS = "hunter22", "Zx81kq0Pw7vv", "R7tq!mW2#xLp9"
SETTINGS = ["{}", "Then I ran `{}`, and it's fine.", "Try this:\n```sh\n{}\n```", "cd app && {}"]


@pytest.mark.parametrize("form", BY_PLACE + BY_LOOK)
def test_a_credential_is_masked_in_a_command_wherever_that_is_quoted(form):
    for secret in (RANDOM, WITH_SIGNS, *([WEAK] if form in BY_PLACE else [])):
        for setting in SETTINGS:
            cleaned = clean(setting.format(form.format(secret)))

            assert secret[:5] not in cleaned and secret[-4:] not in cleaned
            assert form.split()[0].partition("{")[0] in cleaned and clean(cleaned) == cleaned


@pytest.mark.parametrize("password", ["swordfish", "correct-horse-battery", "48151623"])
@pytest.mark.parametrize("form", ["sshpass -p {} ssh box", "mongosh -u root --host db1 -p {}", "mysql -uroot -p{}"])
def test_beside_a_login_a_password_may_look_like_anything(form, password):
    assert clean(form.format(password)) == form.format(MASK)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("7z x -p{} backup.7z", "Tr0ub4dor%3x"),
        ("curl -H 'Authorization: {}' ci/api", "a1b2c3d4e5f6a7b8c9d0e1f2"),
        ('$env:DB_PASS="{}"', "swordfish"),
    ],
)
def test_the_whole_credential_goes(form, secret):
    assert clean(form.format(secret)) == form.format(MASK)


def test_only_the_credential_goes():
    assert clean("Don't run mongosh -u root -p swordfish on prod.") == f"Don't run mongosh -u root -p {MASK} on prod."
    assert clean("curl -u 'admin:open sesame' ci/api") == f"curl -u 'admin:{MASK}' ci/api"


@pytest.mark.parametrize(
    "text",
    [
        "docker run -u 1000:1000 -p 8080:80 -w /app -e POSTGRES_PASSWORD=postgres node:20",
        "sudo -u app cp -p config.yml backup",
        "psql -U app -p 5432 -w shop",
        "mkdir -p build2 && cargo test -p shop-core2 && pytest -p no:cacheprovider",
        "find . -name '*.py' -print0 | xargs -0 gcc -pthread",
        "git push -u origin feature/SHOP-1234 && git diff v4.9.1..HEAD 3fc1799a",
        "go test -run TestOAuth2RefreshV3 ./... && date -u +%Y-%m-%dT%H:%M:%SZ",
        "curl -s -w '%{http_code}' -u \"$USER:$TOKEN\" -H 'Cookie: sid=$SID' https://example.com",
        'echo "$PASSWORD" | docker login --password-stdin && echo hello | sudo tee /etc/motd',
        "gh api graphql -f id=PRRT_kwDOQ3x9Zs5aB7cD --jq .data",
        "pg_dump --no-password shop --password-file ./pw.txt",
        "Pass the --password flag, or --token with a value.",
        "connect(user=name, password=given, token=token)",
        "mkdir -m 700 -p Keys2024 && git tag -a V2.0.0 && git log -p HEAD~3",
        "journalctl -u nginx -p warning; cmake -D CMAKE_BUILD_TYPE:STRING=Release ..",
        "uses: aws/s3sync@master",
        "I forgot my password again!",
    ],
)
def test_an_honest_command_is_left_alone(text):
    assert clean(text) == text


def test_a_note_whose_command_was_masked_still_matches_it():
    command = f"mongosh -u root -p {WEAK} --host prod"

    assert triggers.runs(command, clean(command)) and not triggers.runs("mongosh --host prod", clean(command))


@pytest.mark.parametrize(
    "value",
    [
        "ann.lee+x@example.co.uk",
        "4242 4242 4242 4242",
        "378282246310005",
        "DE89 3704 0044 0532 0130 00",
        "078-05-1120",
        "+44 20 7946 0958",
        "(555) 010-0199",
        "11010519491231002X",
    ],
)
def test_personal_data_in_output_is_masked(value):
    assert clean_output(f"ERROR: Key (owner)=({value}) already exists") == f"ERROR: Key (owner)=({MASK}) already exists"


def test_output_does_not_repeat_the_password_of_its_command():
    assert without_credentials_of(f"echo {WEAK} | sudo -S id", f"sh: {WEAK}: not found") == f"sh: {MASK}: not found"


@pytest.mark.parametrize(
    "output",
    [
        "git@github.com: Permission denied (publickey).",
        "npm error notarget No matching version found for @types/node@20.1.0, logo@2x.png",
        f"fatal: bad object {'3fc1799a' * 5} in request 123e4567-e89b-12d3-a456-426614174000",
        "Error: at 1735689600000 (2025-01-01 00:00:00 +0100), order 4242424242424241 failed on 10.0.0.12:5432",
        "Failed to start getty@tty1.service",
    ],
)
def test_hashes_and_error_fragments_are_left_alone(output):
    assert clean_output(output) == output


@given(st.lists(st.sampled_from([*" \n'\"`|<\\$(=:密", "-p", "-u", "<<E", "sudo -S", "echo"])).map("".join))
def test_a_broken_line_does_not_hide_the_command_before_it(rest):
    assert WEAK not in clean(f"mongosh -u root -p {WEAK}\n{rest}")
