"""Signed deliveries from other systems, turned into events for whichever runs wait for them."""

import hmac
import os
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import parse_qs

import standardwebhooks

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.server.bodies import parse_json
from agentsam.server.settings import WebhookSettings

_FIELD = re.compile(r"\{([^{}]+)\}")


class WebhookDelivery(NamedTuple):
    id: str
    key: str | None
    """None if the payload lacks a field that the key names."""
    payload: Any


def unsigned() -> AgentsamError:
    return AgentsamError("unauthorized", "The signature is missing, wrong or out of date.")


class Webhook:
    def __init__(self, name: str, settings: WebhookSettings) -> None:
        self._settings = settings
        self._secret = os.environ.get(settings.secret_env, "").strip()
        if not self._secret:
            raise invalid(f"The webhook {name} needs its secret; set {settings.secret_env}.")
        if settings.kind == "standard":
            try:
                self._verifier = standardwebhooks.Webhook(self._secret)
            except Exception:
                raise invalid(f"{settings.secret_env} must be whsec_ and then base64.") from None

    def receive(self, headers: Mapping[str, str], body: bytes) -> WebhookDelivery:
        read = self._from_github if self._settings.kind == "github" else self._standard
        return read(headers, body)

    def _standard(self, headers: Mapping[str, str], body: bytes) -> WebhookDelivery:
        try:
            self._verifier.verify(body, dict(headers), json_parse=False)
        except (standardwebhooks.WebhookVerificationError, ValueError):
            raise unsigned() from None
        payload = parse_json(body)
        key = _filled(self._settings.key or "{type}", payload)
        return WebhookDelivery(headers["webhook-id"], key, payload)

    def _from_github(self, headers: Mapping[str, str], body: bytes) -> WebhookDelivery:
        expected = "sha256=" + hmac.new(self._secret.encode(), body, sha256).hexdigest()
        given = headers.get("x-hub-signature-256", "")
        if not hmac.compare_digest(expected.encode(), given.encode()):
            raise unsigned()
        event, delivery = headers.get("x-github-event"), headers.get("x-github-delivery")
        if not (event and delivery):
            raise invalid("A delivery needs the headers X-GitHub-Event and X-GitHub-Delivery.")
        is_form = body.startswith(b"payload=")
        form = parse_qs(body.decode(errors="replace"), keep_blank_values=True) if is_form else {}
        payload = parse_json(form["payload"][0] if is_form else body)
        fields = (payload if isinstance(payload, dict) else {}) | {"event": event}
        usual = "github.{event}.{action}" if "action" in fields else "github.{event}"
        return WebhookDelivery(delivery, _filled(self._settings.key or usual, fields), payload)


def _filled(template: str, payload: Any) -> str | None:
    def field(found: re.Match[str]) -> str:
        value = payload
        for part in found[1].split("."):
            value = value[int(part)] if isinstance(value, list) else value[part]
        if not isinstance(value, str | int) or isinstance(value, bool):
            raise LookupError
        return str(value)

    try:
        return _FIELD.sub(field, template)
    except (LookupError, TypeError, ValueError):
        return None
