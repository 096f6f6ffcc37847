import pytest

from agentsam.catalog.checks import migrations
from tests.catalog.sample import examined, found
from tests.support.postgres import shared_server

FIRST = {"migrations/001_users.sql": "CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT);"}
REBUILD = """CREATE TABLE new ({0}); INSERT INTO new SELECT {0} FROM users;
DROP TABLE users; ALTER TABLE new RENAME TO users;"""


def reviewed(script, **inputs):
    report = examined(migrations, FIRST | {"migrations/002_next.sql": script}, **inputs)
    return [category.removeprefix("migration.") for _, category, *_ in found(report)]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('drop   table\n  "users"', ["destructive"]),
        ("ALTER TABLE users DROP email;", ["destructive"]),
        ("DELETE FROM users; SELECT 1 WHERE 1;", ["destructive"]),
        ("UPDATE users SET email = (SELECT 'x' WHERE 1);", ["destructive"]),
        (REBUILD.format("id"), ["destructive"]),
        (REBUILD.format("id, email"), ["risky"]),
        ("DELETE FROM users WHERE id = 1;", ["risky"]),
        ("ALTER TABLE users RENAME COLUMN email TO address;", ["risky"]),
        ("ALTER TABLE nobody ADD COLUMN a TEXT;", ["failed"]),
        (
            "-- DROP TABLE users;\n/* DROP TABLE users; */"
            " INSERT INTO users VALUES (1, '; DROP TABLE users');",
            [],
        ),
        ("ALTER TABLE users ADD COLUMN age INTEGER; UPDATE users SET age = 0;", []),
        ("UPDATE users SET email = lower(email) WHERE id > 0;", []),
        ("CREATE TABLE work (a); DROP TABLE work; DROP TABLE IF EXISTS never;", []),
        (
            "CREATE TRIGGER t AFTER DELETE ON users BEGIN SELECT CASE 1 WHEN 1 THEN 2 END;"
            " DELETE FROM users; END;",
            [],
        ),
        ("\ufeff-- migrate:up\r\nCREATE TABLE a (b);\r\n-- migrate:down\r\nDROP TABLE users;", []),
    ],
)
def test_a_statement_is_judged_by_what_it_does(script, expected):
    assert reviewed(script) == expected


def test_deployed_migrations_are_applied_but_not_flagged():
    assert reviewed("DROP TABLE users;", since="002_next.sql") == []
    assert reviewed("DROP TABLE users;", since="001_users.sql") == ["destructive"]


def test_two_migrations_with_one_number_are_refused_and_a_down_migration_is_left_out():
    files = FIRST | {
        "migrations/1_other.sql": "",
        "migrations/001_users.down.sql": "DROP TABLE users;",
    }
    assert [category for _, category, *_ in found(examined(migrations, files))] == [
        "migration.duplicate"
    ]


def test_later_migrations_are_still_read_after_one_fails():
    files = FIRST | {"migrations/2.sql": "\nnonsense;", "migrations/3.sql": "DROP TABLE users;"}
    assert found(examined(migrations, files)) == [
        ("error", "migration.destructive", "migrations/3.sql", 1),
        ("error", "migration.failed", "migrations/2.sql", 2),
    ]


@pytest.mark.parametrize(
    "script", ["ATTACH '{}' AS other;", "VACUUM INTO '{}';", "ATTACH '{}' || '' AS o;"]
)
def test_a_migration_reaches_no_file(tmp_path, script):
    assert reviewed(script.format(tmp_path / "other.db")) == ["failed"]
    assert list(tmp_path.iterdir()) == []


def test_postgres_migrations_run_in_a_database_that_is_dropped_again(monkeypatch):
    import psycopg

    url = shared_server().url()
    monkeypatch.setenv("SCRATCH", url)
    script = """\
CREATE FUNCTION wipe() RETURNS void AS $$ BEGIN DELETE FROM users; END; $$ LANGUAGE plpgsql;
ALTER TABLE public.users ALTER COLUMN email TYPE varchar(9), ALTER COLUMN email DROP DEFAULT;
CREATE ROLE reviewer;
DO $body$ BEGIN TRUNCATE users; END $body$;
"""
    assert reviewed(script, server="SCRATCH") == ["destructive", "risky", "skipped"]
    with psycopg.connect(url) as connection:
        left = "SELECT datname FROM pg_database WHERE datname LIKE 'agentsam_scratch%'"
        assert connection.execute(left).fetchall() == []
