"""Tokens for the HTTP API. One is shown once; the store keeps only its hash."""

import re
import secrets
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.engine.app import App, host_of
from agentsam.store import tokens

Scope = Literal["read", "operate", "approve"]
SCOPES: tuple[Scope, ...] = ("read", "operate", "approve")
OPERATOR = "operator"
TOKEN_VARIABLE = "AGENTSAM_CONTROL_PLANE_TOKEN"


class Caller(NamedTuple):
    name: str
    scopes: tuple[str, ...]
    digest: str

    def require(self, scope: Scope) -> None:
        if scope not in self.scopes:
            raise AgentsamError("forbidden", f"The token of {self.name} lacks the scope {scope}.")


def new_token() -> str:
    return f"asam_{secrets.token_urlsafe(32)}"


def check_token(token: str) -> str:
    """Space around it is dropped, since a token is often read from a file."""
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise invalid(f"{TOKEN_VARIABLE} must be printable ASCII with no space in it.")
    return token.strip()


def digest_of(token: str) -> str:
    """A stored token has 256 random bits, so a slow hash would add nothing."""
    return sha256(token.encode()).hexdigest()


def create(app: App, name: str, scopes: Iterable[str]) -> dict[str, Any]:
    """Every token may read."""
    if not re.fullmatch(r"[\w.@+-]{1,100}", name):
        raise invalid(f"A token's name is up to 100 letters, digits and ._@+-; {name!r} is not.")
    wanted = {"read", *(scope.strip().lower() for scope in scopes)}
    if unknown := wanted.difference(SCOPES):
        scope = min(unknown)
        hint = suggestion(scope, SCOPES) or f" Choose from {', '.join(SCOPES)}."
        raise invalid(f"There is no scope {scope!r}.{hint}")
    token, granted = new_token(), [scope for scope in SCOPES if scope in wanted]
    host_of(app).database.write(tokens.add, digest_of(token), name, granted)
    return {"name": name, "scopes": granted, "token": token}


def create_first(app: App) -> str | None:
    """The operator's token, if the store has never had one."""
    token = new_token()
    is_new = host_of(app).database.write(tokens.add_first, digest_of(token), OPERATOR, [*SCOPES])
    return token if is_new else None


def revoke(app: App, name: str) -> None:
    host_of(app).database.write(tokens.revoke, name)


def listed(app: App) -> list[dict[str, Any]]:
    return host_of(app).database.read(tokens.listed)


def identify(app: App, digest: str) -> Caller | None:
    found = host_of(app).database.read(tokens.find, digest)
    return Caller(found[0], tuple(found[1]), digest) if found else None
