"""Secrets reach neither an agent nor a record, and hiding them corrupts no code."""

import json

import pytest

from agentsam.contracts.prompt import Prompt
from agentsam.runtimes.secrets import Redactor, inheritable
from agentsam.system.redaction import redact, redact_error
from tests.agents.sample import call, heard
from tests.support import git

RANDOM = "q7Zk2LmX9vB4nR8tY1wC5dFg"
HEX = "3f2a9c1d5e7b4a6f8c0d2e4f6a8b0c1d"
SAMPLE_KEY, OTHER_KEY = "AKIA" + "IOSFODNN7EXAMPLE", "AKIA" + "I44QH8DHBEXAMPLE"
UNUSUAL = {
    "ALERTS": (f"https://hooks.slack.com/services/T0001/B0002/{RANDOM}", RANDOM),
    "CHAT": (f"https://discord.com/api/webhooks/1234/{RANDOM.lower()}", RANDOM.lower()),
    "ERRORS": (f"https://{HEX}@o1.ingest.sentry.io/42", HEX),
    "DB": ("postgres://app:s3cr3t-pw-99x@db/app", "s3cr3t-pw-99x"),
    "ODBC": ("Server=db;User Id=app;Password=0dbc-pw-77y;", "0dbc-pw-77y"),
    "GO_DB": ("app:g0-pw-55zzz@tcp(db:3306)/app", "g0-pw-55zzz"),
    "BLOBS": ("https://a.example/c?sv=2024&sig=c2lnbmF0dXJl", "c2lnbmF0dXJl"),
    "STRIPE": (RANDOM[::-1], RANDOM[::-1]),
    "DATADOG": (HEX[::-1], HEX[::-1]),
}
HARMLESS = {
    "GITHUB_SHA": "9d1c" * 10,
    "GITHUB_RUN_URL": "https://github.com/acme/LongRepositoryName2/actions/runs/1234567890123",
    "JAVA_HOME": "/usr/lib/jvm/java-17-openjdk-amd64",
    "DATABASE_URL": "postgres://localhost/app_test",
    "REMOTE": "ssh://git@github.com/acme/app.git",
    "DJANGO_SETTINGS_MODULE": "acmeShop2.settings.ContinuousIntegration",
    "JAVA_TOOL_OPTIONS": "-XX:MaxRAMPercentage=75 -Dfile.encoding=UTF8",
    "CI_COMMIT_MESSAGE": "Basic authentication; keep the token: refresh_access_token",
    "TARGET": "x86_64-unknown-linux-gnu",
    "TOKENIZERS_PARALLELISM": "false",
}


def test_scenario_09_a_secret_is_known_by_its_value_whatever_its_name(sample, monkeypatch):
    for name, value in (HARMLESS | {n: value for n, (value, _) in UNUSUAL.items()}).items():
        monkeypatch.setenv(name, value)
    assert HARMLESS.items() <= inheritable().items()
    assert [redact(value) for value in HARMLESS.values()] == list(HARMLESS.values())
    for name, (value, secret) in UNUSUAL.items():
        assert secret not in redact(f"Posting to {value} failed"), name
    assert sample.run(command="echo x" + "".join(f"${name}" for name in UNUSUAL)).text == "x"


@pytest.mark.parametrize("secrets", [[], ["DB_PASSWORD"]])
def test_a_password_that_is_a_word_stays_a_word_in_code(sample, model, monkeypatch, secrets):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    source = 'import postgres\nURL = "postgresql://postgres@db"\n'
    sample.configure(f"[agent]\nsecrets = {secrets}")
    sample.write({"db.py": source})
    script = model.write(
        call("read_file", path="db.py"),
        call("write_file", path="copy.py", content=source),
        call("run_command", command='echo postgresql "<$DB_PASSWORD>"'),
    )
    result = sample.run(script, prompt=Prompt(objective="Use postgres."))
    read, _, ran = heard(model)
    assert source in read and sample.file(result, "copy.py") == source
    assert "Use postgres." in model.requests()[0]["user"]
    assert ("postgresql <[redacted]>" if secrets else "postgresql <>") in ran
    report = b'<a name="test[postgres]">postgresql refused postgres</a>'
    assert Redactor(secrets).whole(report).count(b"postgres") == (2 if secrets else 3)
    assert redact("DB_PASSWORD=postgres a:postgres@b") == "DB_PASSWORD=[redacted] a:[redacted]@b"
    assert redact_error("postgresql refused postgres") == "postgresql refused [redacted]"


def test_a_masked_secret_survives_edits_and_is_never_recorded(sample, model, monkeypatch):
    secret = 'hunter2 "quoted" hunter2'
    monkeypatch.setenv("DEPLOY_TOKEN", secret)
    sample.write({"conf.py": f"KEY = '{secret}'\nAWS = '{OTHER_KEY}'\n"})
    git(sample.root, "add", "-A")  # a snapshot leaves out an untracked file that holds a key
    script = model.write(
        call("read_file", path="conf.py"),
        call(
            "write_file", path="conf.py", content="AWS = '[redacted]'\nKEY = '[redacted]'\nX = 1\n"
        ),
        call("edit_file", path="conf.py", old="KEY = '[redacted]'", new="NEW = '[redacted]'"),
        call("write_file", path="conf.py", content="A = '[redacted]'\nB = '[redacted]'\n"),
        call("run_command", command=f"echo '{secret}' > conf.py"),
        f"The key is {secret}",
    )
    result = sample.run(script)
    assert sample.file(result, "conf.py") == f"AWS = '{OTHER_KEY}'\nNEW = '{secret}'\nX = 1\n"
    assert "not clear which" in heard(model)[3]
    for hidden in ("hunter2", OTHER_KEY):
        assert hidden.encode() not in sample.stored() and hidden not in json.dumps(model.requests())


def test_one_of_two_lines_that_look_alike_is_not_guessed_at(sample, model):
    keys = f"'{SAMPLE_KEY}',\n'{OTHER_KEY}',\n"
    sample.write({"keys.txt": keys})
    git(sample.root, "add", "-A")
    result = sample.run(model.write(call("write_file", path="keys.txt", content="'[redacted]',\n")))
    assert sample.file(result, "keys.txt") == keys and "not clear which" in heard(model)[0]


def test_a_sample_key_that_the_model_makes_up_is_written_as_it_is(sample, model):
    script = model.write(
        call("write_file", path="t.py", content=f"assert mask('{SAMPLE_KEY}') == '[redacted]'\n"),
        call("edit_file", path="t.py", old=f"mask('{SAMPLE_KEY}')", new=f"hide('{SAMPLE_KEY}')"),
    )
    assert (
        sample.file(sample.run(script), "t.py") == f"assert hide('{SAMPLE_KEY}') == '[redacted]'\n"
    )
