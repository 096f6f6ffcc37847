"""YAML and JSON files that a person wrote, with the line of every field."""

import contextlib
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from agentsam.contracts.authored import Location, dotted, parse_authored
from agentsam.contracts.errors import invalid
from agentsam.system.authored_json import parse_json

T = TypeVar("T")
MAX_FILE_BYTES = 1024 * 1024
_MAX_VALUES = 200_000  # aliases can make a small file stand for a huge document
_MAX_DEPTH = 64


@dataclass(frozen=True)
class AuthoredFile:
    path: Path
    text: str
    data: Any

    @staticmethod
    def read(path: Path) -> "AuthoredFile":
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise invalid(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
            text = content.decode("utf-8-sig").replace("\r\n", "\n")
            is_json = path.suffix.lower() == ".json"
            data = parse_json(content, path) if is_json else YAML(typ="safe", pure=True).load(text)
        except OSError as error:
            raise invalid(f"{path} cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise invalid(f"{path} is not UTF-8 text; save it as UTF-8.") from None
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1
            raise invalid(f"{path}:{line}: this is not valid YAML: {error.problem}.") from None
        except (YAMLError, RecursionError, ValueError) as error:
            raise invalid(f"{path} cannot be parsed: {' '.join(str(error).split())}.") from None
        if not isinstance(data, dict):
            raise invalid(f"{path} must hold a mapping of keys to values.")
        return AuthoredFile(path, text, _plain(data, path, [_MAX_VALUES], 0))

    def parse(self, kind: type[T]) -> T:
        return parse_authored(kind, self.data, self.place)

    def place(self, location: Location) -> str:
        """Such as "task.yaml:12: execution.nodes[0].id"."""
        line = 0
        # Only an error needs lines, so only then is the slower parser used. It reads JSON too.
        with contextlib.suppress(YAMLError, KeyError, IndexError, AttributeError, TypeError):
            value = YAML().load(self.text)
            for part in location:
                line = (value.lc.item(part) if isinstance(part, int) else value.lc.key(part))[0]
                value = value[part]
        return f"{self.path}:{line + 1}" + (f": {dotted(location)}" if location else "")


def _plain(value: Any, path: Path, allowance: list[int], depth: int) -> Any:
    """The same document in JSON's types."""
    allowance[0] -= 1
    if allowance[0] < 0 or depth > _MAX_DEPTH:
        raise invalid(f"{path} has over {_MAX_VALUES:,} values or is over {_MAX_DEPTH} deep.")
    if isinstance(value, dict):
        return {str(key): _plain(inner, path, allowance, depth + 1) for key, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner, path, allowance, depth + 1) for inner in value]
    return value.isoformat() if isinstance(value, date) else value
