"""What the project's prose says about other parties, and how it spells their marks."""

import re
from collections.abc import Iterator

from agentsam.catalog.brand.policy import Mark
from agentsam.catalog.brand.scan import Scan
from agentsam.catalog.checks.kit.files import line_at, prose
from agentsam.catalog.checks.packaging import licences
from agentsam.ecosystems.table import is_test

_PROSE = (".md", ".mdx", ".rst", ".html", ".adoc", "readme", "readme.txt")
_BLESSED = "endorsed|certified|approved|sponsored|authori[sz]ed|verified|backed"
_AFFILIATIONS = (
    r"\bofficial(?:ly)?\s+(?:[\w-]+\s+){0,3}?MARK",
    rf"\b(?:{_BLESSED}|officially\s+\w+)\s+by\s+MARK",
    rf"MARK(?:'s)?[\s-]+(?:{_BLESSED}|official|partner)\b",
    r"\b(?:partnership|partnered|affiliated|collaboration)\s+with\s+MARK",
    r"\bpartner\s+of\s+MARK",
)
_DENIES = re.compile(r"(?i)\b(not|no|nor|never|neither|without)\b|n't\b")
# "Uses the official Acme SDK" and "Acme's official docs" are about Acme's own things.
_POINTS_AT = re.compile(
    r"(?i)\b(us(es?|ing)|see|read|install|via|through|wraps?|on|in|from|with|to|than|unlike|requires?)"
    r"\s+(the\s+|an?\s+)?\[?$"
)
_THEIR_PAGES = re.compile(r"(?i)\W*(\w+\s+)?(doc\w*|guide|site|website|spec\w*|blog|image)\b")


def check_claims(scan: Scan) -> None:
    for path, text, words in _wordings(scan):
        for allowed in scan.policy.claims.allow:
            words = re.sub(_loosely(allowed), lambda found: re.sub(r".", " ", found[0]), words)
        for mark in scan.policy.marks:
            _check_spelling(scan, mark, path, text, words)
            if mark.relationship in ("none", "licensed"):
                _check_affiliation(scan, mark, path, words)
        for rule in scan.policy.claims.forbidden:
            for found in re.finditer(_loosely(rule.phrase), words):
                message = f"The policy forbids {rule.phrase!r}. {rule.reason}".strip()
                line = line_at(words, found.start())
                scan.report.add("claims", "error", "brand.claims", message, path, line)
                # In a manifest, new words could break the quoting around them.
                if (new := rule.replacement) is not None and path.lower().endswith(_PROSE):
                    new = new[:1].upper() + new[1:] if found[0][0].isupper() else new
                    if text[found.start() : found.end()] == found[0]:
                        scan.correct(path, text, found.start(), found.end(), new)


def _loosely(phrase: str) -> str:
    return r"(?i)(?<!\w)" + r"\s+".join(map(re.escape, phrase.split())) + r"(?!\w)"


def _wordings(scan: Scan) -> Iterator[tuple[str, str, str]]:
    """Each file's text, and the same with all but its prose blanked."""
    for path, text in scan.files.texts(scan.own_paths):
        if path == scan.policy.notice or re.fullmatch(f"(?i){licences.FILES}", path):
            continue
        for mark in scan.policy.foreign:
            scan.references[mark.name] += len(re.findall(mark.pattern(), text))
        if path.lower().endswith(_PROSE) and not is_test(path):
            yield path, text, re.sub(r"[*_](?!\w)|(?<!\w)[*_]", " ", prose(text))
    for manifest in scan.manifests:
        text = scan.files.text(manifest.path)
        if found := re.search(r"""(?m)(?<![\w-])"?description"?\s*[:=]\s*("[^"\n]*|.*)""", text):
            yield manifest.path, text, re.sub(r".", " ", text[: found.start(1)]) + found[1]


def _check_affiliation(scan: Scan, mark: Mark, path: str, words: str) -> None:
    pattern = "|".join(_AFFILIATIONS).replace("MARK", mark.pattern())
    for found in re.finditer(pattern, words, re.IGNORECASE):
        before = words[max(0, found.start() - 300) : found.start()]
        clause = re.split(r"[.!?;:]\s|\n\s*\n|\n\s*[-*#] |\bbut\b|, (?:it|we|this)\b", before)[-1]
        is_about_theirs = (
            "official" in found[0].lower()
            and " by " not in found[0]
            and (_POINTS_AT.search(clause) or _THEIR_PAGES.match(words[found.end() :][:60]))
        )
        if not (is_about_theirs or _DENIES.search(clause)):
            said = " ".join(found[0].split())
            message = f"{said!r} claims a tie to {mark.owner}, and the policy records none."
            line = line_at(words, found.start())
            scan.report.add("claims", "error", "brand.claims", message, path, line)


def _check_spelling(scan: Scan, mark: Mark, path: str, text: str, words: str) -> None:
    """In lower or upper case it may be a command, a variable or a common word."""
    spellings = "|".join(map(re.escape, (mark.name, *mark.misspellings)))
    for found in re.finditer(rf"(?i)(?<![\w./@-])(?:{spellings})(?![\w/-]|\.\w)", words):
        is_plain = (
            found[0] in (mark.name, *mark.aliases) or found[0].islower() or found[0].isupper()
        )
        if (found[0] in mark.misspellings or not is_plain) and text.startswith(
            found[0], found.start()
        ):
            message = f"{found[0]} is written {mark.name}."
            line = line_at(words, found.start())
            scan.report.add("naming", "warning", "brand.spelling", message, path, line)
            scan.correct(path, text, found.start(), found.end(), mark.name)
