"""The model sees a file with its secrets masked. What it writes gets them back."""

from agentsam.agents.tools.tool import refused
from agentsam.system.redaction import REDACTED

_UNCLEAR = (
    f"{REDACTED} stands for text that looks like a secret, and it is not clear which. Leave the"
    " lines that hold it as they are, or change one of them at a time."
)


def unmasked(edited: str, masked: str, hidden: list[str]) -> str:
    """`edited` was made from `masked`, whose marks stand for the `hidden` texts, in order."""
    if not hidden:
        return edited
    remaining = iter(hidden)
    unused = [
        (line.strip(), [next(remaining) for _ in range(line.count(REDACTED))])
        for line in masked.split("\n")
        if REDACTED in line
    ]
    lines, changed = edited.split("\n"), []
    for at, line in enumerate(lines):
        if REDACTED not in line:
            continue
        if same := next((entry for entry in unused if entry[0] == line.strip()), None):
            unused.remove(same)
            if same not in unused and _has_twin(same, unused, lines[at + 1 :]):
                raise refused(_UNCLEAR)
            lines[at] = _filled(line, same[1])
        else:
            changed.append(at)
    candidates = {tuple(texts) for _, texts in unused} or {(text,) for text in hidden}
    for at in changed:
        texts = min(candidates)
        if len(candidates) > 1 or len(texts) != lines[at].count(REDACTED):
            raise refused(_UNCLEAR)
        lines[at] = _filled(lines[at], list(texts))
    return "\n".join(lines)


def _has_twin(
    entry: tuple[str, list[str]], unused: list[tuple[str, list[str]]], rest: list[str]
) -> bool:
    """Whether one of several lines that look alike is gone, so that their order says nothing."""
    twins = sum(line == entry[0] for line, _ in unused)
    return twins > sum(line.strip() == entry[0] for line in rest)


def _filled(line: str, texts: list[str]) -> str:
    first, *rest = line.split(REDACTED)
    return first + "".join(text + after for text, after in zip(texts, rest, strict=True))
