"""SQL migrations, applied in order to a scratch database."""

import posixpath
import re
from itertools import pairwise

from agentsam.catalog.checks import sql
from agentsam.catalog.checks.kit import scratch
from agentsam.catalog.checks.kit.files import CheckedFiles, folder_of, is_vendored
from agentsam.catalog.checks.kit.report import CheckContext, CheckReport, workflow
from agentsam.contracts.errors import invalid, suggestion
from agentsam.ecosystems.table import is_test

Schema = dict[str, set[str]]
_UNDOES = re.compile(r"(?i)(^|[/._-])(down|rollback|undo)\.sql$|(^|/)(down/|U\d[^/]*__)")
_NUMBER = re.compile(r"[Vv]?(\d+(?:[._-]\d+)*)(?=[._/-])")
# These act on the whole server, and not on the scratch database.
_BEYOND = re.compile(
    r"(CREATE|ALTER|DROP) (DATABASE|ROLE|USER(?! MAPPING)|GROUP|SYSTEM|TABLESPACE|OWNED)\b|COPY\b"
)


def examine(check: CheckContext) -> None:
    report, server, since = check.report, check.inputs.get("server"), check.inputs.get("since")
    folder = _folder(check.files, check.inputs.get("migrations"))
    names = _in_order(report, check.files, folder)
    starts = [n for n, name in enumerate(names, 1) if since in (name, name.partition("/")[0])]
    if since and not starts:
        raise invalid(f"{folder} has no migration {since!r}.{suggestion(since, names)}")
    deployed, applied = max(starts, default=0), 0
    with scratch.postgres(server) if server else scratch.sqlite() as database:
        for number, (path, content) in enumerate(check.files.contents(folder + n for n in names)):
            try:
                script = list(sql.statements(content.decode("utf-8-sig").replace("\r\n", "\n")))
            except UnicodeDecodeError:
                report.add("applies", "error", "migration.failed", f"{path} is not UTF-8.", path)
                continue
            before = after = None
            if not report.fails("applies") or applied == number:
                before = database.schema()
                after = _apply(report, database, path, script)
                applied += after is not None
            if number >= deployed:
                _weigh(report, path, script, before, after)
    report.examined = {
        "applies": f"Applied {applied} of {len(names)} migrations on {database.name}",
        "keeps-data": f"Read {len(names) - deployed} migrations for what they destroy",
    }


def _folder(files: CheckedFiles, given: str | None) -> str:
    scripts = [path for path in files.paths if path.lower().endswith(".sql")]
    if given:
        if not any(path.startswith(folder_of(given)) for path in scripts):
            raise invalid(f"{given} holds no .sql file.")
        return folder_of(given)
    matches = (
        re.match(r"(?i)(.*/)?[^/]*migrat[^/]*/", posixpath.dirname(p) + "/")
        for p in scripts
        if not (is_test(p) or is_vendored(p))
    )
    folders = sorted({match[0] for match in matches if match})
    if len(folders) != 1:
        found = f"There are several: {', '.join(folders)}" if folders else "None was found"
        raise invalid(f"Name the folder of .sql files with --input migrations=FOLDER. {found}.")
    return folders[0]


def _in_order(report: CheckReport, files: CheckedFiles, folder: str) -> list[str]:
    def natural(name: str) -> list[tuple[int, str]]:
        number = _NUMBER.match(posixpath.basename(name)) or _NUMBER.match(name)
        return [(int(n), "") for n in re.findall(r"\d+", number[1])] if number else [(2**80, name)]

    inside = (path.removeprefix(folder) for path in files.paths if path.startswith(folder))
    names = [name for name in inside if name.lower().endswith(".sql") and not _UNDOES.search(name)]
    if not names:
        raise invalid(f"{folder} holds only down migrations.")
    names.sort(key=natural)
    for first, second in pairwise(names):
        if natural(first) == natural(second):
            message = f"{first} and {second} have the same number, so their order is not defined."
            report.add("applies", "error", "migration.duplicate", message, folder + second)
    return names


def _apply(
    report: CheckReport, database: scratch.Scratch, path: str, script: list[sql.Statement]
) -> Schema | None:
    for statement in script:
        if _BEYOND.match(statement.words) and database.name != "SQLite":
            message = "This statement reaches beyond the scratch database, so it was not run."
            report.add("applies", "warning", "migration.skipped", message, path, statement.line)
            continue
        try:
            database.run(statement.text)
        except scratch.Refused as error:
            may_be_dialect = "syntax" in str(error) and database.name == "SQLite"
            hint = " For PostgreSQL, give --input server." if may_be_dialect else ""
            message = f"{path} fails on {database.name}: {error}.{hint}"
            report.add("applies", "error", "migration.failed", message, path, statement.line)
            return None
    return database.schema()


def _weigh(
    report: CheckReport,
    path: str,
    script: list[sql.Statement],
    before: Schema | None,
    after: Schema | None,
) -> None:
    """The schemas around a file, where it applied, tell old data from what the file itself made."""
    for number, statement in enumerate(script):
        risks = list(sql.risks(statement))
        touched = re.match(
            r"(?:DROP|ALTER) TABLE (?:IF EXISTS |ONLY )*((?:\S+ \. )?\S+)", statement.words
        )
        table = sql.plain(touched[1]) if touched else ""
        if table and before is not None and table not in before and " , " not in statement.words:
            continue
        earlier = " ; ".join(other.words for other in script[:number]).lower()
        is_copied = re.search(
            rf"\b(insert into|create table) [^;]*\bfrom {re.escape(table)}\b", earlier
        )
        if statement.words.startswith("DROP") and before and after and table in after and is_copied:
            lost = ", ".join(sorted(before.get(table, set()) - after[table]))
            without = f", without {lost}" if lost else ""
            risks = [(bool(lost), f"rebuilds {table} from a copy{without}")]
        if update := sql.overwritten(statement):
            old = (
                update[1] if before is None else sorted(before.get(update[0], set()) & {*update[1]})
            )
            if old:
                risks.append((True, f"overwrites {', '.join(old)} in every row of {update[0]}"))
        for is_sure, what in risks:
            at = path, statement.line
            if statement.excuse:
                message = f"This {what}, which is allowed: {statement.excuse}"
                report.add("keeps-data", "info", "migration.allowed", message, *at)
            elif is_sure:
                report.add("keeps-data", "error", "migration.destructive", f"This {what}.", *at)
            else:
                report.add("keeps-data", "warning", "migration.risky", f"This {what}.", *at)


check = workflow(examine)
