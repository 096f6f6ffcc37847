"""The statements of a migration, and which of them put data at risk."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    |(?P<text>\b[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*')
    |(?P<body>(?P<tag>\$(?:[A-Za-z_]\w*)?\$).*?(?P=tag))
    |(?P<name>"[^"]*"|`[^`]*`)|(?P<word>\w+)|\S""",
    re.VERBOSE | re.DOTALL,
)
_DOWN = re.compile(r"(?im)^--\s*(migrate:down|\+goose down|\+migrate down|down\s*$)")
_ALLOWED = re.compile(r"(?i)--\s*allow-destructive:\s*(\S.*)")
_HAS_BLOCK = re.compile(r"CREATE (TEMP\w* )?TRIGGER\b|CREATE .*\bBEGIN ATOMIC\b")
_NAME = r"((?:\S+ \. )?\S+)"
_KEEPS_DATA = "CONSTRAINT|DEFAULT|NOT|INDEX|IDENTITY|EXPRESSION|PRIMARY|FOREIGN"
# Each is a pattern, whether data is surely lost, and what to say.
_RISKS = (
    (r"\bDROP (SCHEMA|DATABASE|OWNED)\b", True, "drops a whole schema or database"),
    (rf"\bDROP TABLE (?:IF EXISTS )?{_NAME}", True, "drops the table {0}"),
    (
        rf"\bALTER TABLE .*?\bDROP (?!(?:{_KEEPS_DATA})\b)(?:COLUMN )?(?:IF EXISTS )?(\S+)",
        True,
        "drops the column {0}",
    ),
    (rf"(?:^|; |BEGIN |THEN )TRUNCATE (?:TABLE )?{_NAME}", True, "empties {0}"),
    (r"\bDROP (?:TYPE|DOMAIN|EXTENSION) .*\bCASCADE\b", True, "drops every column of a type"),
    (rf"\bDELETE FROM {_NAME}(?![^;]*\bWHERE\b)", True, "deletes every row of {0}"),
    (rf"\bDELETE FROM {_NAME}", False, "deletes rows of {0}"),
    (r"\bALTER TABLE .*\bRENAME (?!CONSTRAINT)", False, "renames what running code may still use"),
    (
        r"\bALTER TABLE .*\bALTER (?:COLUMN )?(\S+) (?:SET DATA )?TYPE\b",
        False,
        "changes the type of {0}",
    ),
    (
        r"\bALTER TABLE (?!.*\b(?:DEFAULT|GENERATED|CHECK)\b).*\b(?:ADD .*|SET )NOT NULL\b",
        False,
        "demands a value that existing rows may lack",
    ),
)


@dataclass(frozen=True)
class Statement:
    line: int
    text: str
    words: str
    """In upper case with single spaces, and without comments, quotes and strings."""
    excuse: str | None


def statements(script: str) -> Iterator[Statement]:
    script = _DOWN.split(script)[0]
    words: list[str] = []
    start = depth = 0
    excuse = None
    for token in _TOKEN.finditer(f"{script}\n;"):
        kind, word = token.lastgroup, token[0].upper()
        if kind == "comment":
            excuse = found[1].strip() if (found := _ALLOWED.match(token[0])) else excuse
        elif word == ";" and (depth <= 0 or token.start() > len(script)):
            if words:
                line = script.count("\n", 0, start) + 1
                yield Statement(line, script[start : token.start()], " ".join(words), excuse)
            words, depth, excuse = [], 0, None
        else:
            start = start if words else token.start()
            if kind == "body" and words[:1] == ["DO"]:  # it runs now, unlike a function's
                word = " ; ".join(
                    s.words for s in statements(token[0][len(token["tag"]) : -len(token["tag"])])
                )
            elif kind in ("text", "body"):
                word = "''"
            words.append(word.strip('"`').replace(" ", "_") if kind == "name" else word)
            if kind == "word" and word in ("BEGIN", "CASE", "END"):
                is_block = depth or _HAS_BLOCK.match(" ".join(words) + " ATOMIC")
                depth += (-1 if word == "END" else 1) if is_block else 0


def outer(words: str) -> str:
    """Without subqueries, whose WHERE filters nothing of the statement's own."""
    count = 1
    while count:
        words, count = re.subn(r"\( (?![^()]*\b(?:DELETE|UPDATE)\b)[^()]*\)", "_", words)
    return words


def risks(statement: Statement) -> Iterator[tuple[bool, str]]:
    """Whether data is surely lost, and how. A trigger's or a rule's body does not run now."""
    if statement.words.startswith(("CREATE ", "GRANT ", "REVOKE ", "COMMENT ")):
        return
    words, said = outer(statement.words), set()
    for pattern, is_sure, message in _RISKS:
        found = re.search(pattern.replace(_NAME, _NAME + r"(?!\S)"), words)
        if found and (verb := message.split()[0]) not in said:
            said.add(verb)
            yield is_sure, message.format(*(plain(group) for group in found.groups()))


def overwritten(statement: Statement) -> tuple[str, list[str]] | None:
    """The table and columns of an UPDATE that has no WHERE."""
    found = re.match(rf"UPDATE {_NAME} .*?SET (?!.*\bWHERE\b)(.*)", outer(statement.words))
    return (plain(found[1]), re.findall(r"(?:^|, )(\S+) =", found[2].lower())) if found else None


def plain(name: str) -> str:
    return name.rpartition(" . ")[2].lower()
