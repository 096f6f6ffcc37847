"""JSON that a person wrote. Python's own errors say what it expected, and not what it met."""

import json
import re
from typing import Any

from agentsam.contracts.errors import invalid

_USUAL_MISTAKES = {
    r"/[/*]|#": "it cannot hold comments",
    r",?\s*[}\]]": "a comma comes before a closing bracket, or a value is missing",
    "[\u201c\u201d\u2018\u2019']": 'text goes in straight double quotes, "like this"',
}


def parse_json(content: bytes, name: object) -> Any:
    try:
        return json.loads(content)
    except UnicodeDecodeError:
        raise invalid(f"{name} is not UTF-8 text; save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :]
        causes = (said for pattern, said in _USUAL_MISTAKES.items() if re.match(pattern, rest))
        cause = next(causes, error.msg) if error.doc.strip() else "it is empty"
        raise invalid(f"{name}:{error.lineno}: this is not valid JSON: {cause}.") from None
