"""Turns ranked chunks into excerpts that can be read on their own."""

from collections.abc import Iterable
from typing import NamedTuple

from agentsam.knowledge.generation import Generation

_EXPANDED = 3
_BODY_BYTES = 3500


class Excerpt(NamedTuple):
    file: int
    chunks: range


def excerpts(generation: Generation, hits: Iterable[tuple[int, int]], limit: int) -> list[Excerpt]:
    """A leading hit on the head of a class brings its body. No line is given twice."""
    found: list[Excerpt] = []
    for file, chunk in hits:
        if len(found) == limit:
            break
        if any(one.file == file and chunk in one.chunks for one in found):
            continue
        outline, stop = generation.outline(file), chunk + 1
        if len(found) < _EXPANDED:
            body, start = outline.body(chunk), outline.chunks[chunk][1]
            while stop in body and outline.end_byte(stop) - start <= _BODY_BYTES:
                stop += 1
        inside = [one for one in found if one.file == file and chunk < one.chunks.start < stop]
        place = found.index(inside[0]) if inside else len(found)
        found = [one for one in found if one not in inside]
        stop = max([stop, *(one.chunks.stop for one in inside)])
        found.insert(place, Excerpt(file, range(chunk, stop)))
    return found
