"""The outside agents that `--agent NAME` knows.

To add one, add its row. If it speaks a new protocol, also add that protocol's module to drivers/.
"""

import pkgutil

from pydantic import Field, field_validator

from agentsam.agents.external import drivers
from agentsam.contracts.documents import Document


class Program(Document):
    command: list[str] = Field(min_length=1)
    protocol: str = "acp"
    package: str | None = None
    """What `npm install -g` installs it from."""
    secrets: list[str] = []
    """Variables that it is given, where they are set."""
    state: list[str] = []
    """The files and folders that hold its login and sessions, which it must be able to write."""
    hosts: list[str] = []
    """Where its model is, and where it renews its login."""

    @field_validator("protocol")
    @classmethod
    def _has_driver(cls, protocol: str) -> str:
        known = [module.name for module in pkgutil.iter_modules(drivers.__path__)]
        if protocol not in known:
            raise ValueError(f"choose one of {', '.join(known)}")
        return protocol


PROGRAMS = {
    "codex": Program(
        command=["codex"],
        protocol="codex",
        package="@openai/codex",
        secrets=["CODEX_API_KEY"],
        state=["$CODEX_HOME", "~/.codex"],
        hosts=["api.openai.com", "chatgpt.com", "auth.openai.com"],
    ),
    "claude": Program(
        command=["claude-agent-acp"],
        package="@agentclientprotocol/claude-agent-acp",
        secrets=["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        state=["$CLAUDE_CONFIG_DIR", "~/.claude", "~/.claude.json"],
        hosts=["api.anthropic.com", "platform.claude.com"],
    ),
    "gemini": Program(
        command=["gemini", "--acp"],
        package="@google/gemini-cli",
        secrets=["GEMINI_API_KEY"],
        state=["$GEMINI_CLI_HOME/.gemini", "~/.gemini"],
        hosts=[
            "generativelanguage.googleapis.com",
            "cloudcode-pa.googleapis.com",
            "oauth2.googleapis.com",
        ],
    ),
    "opencode": Program(
        command=["opencode", "acp"],
        package="opencode-ai",
        secrets=["OPENAI_API_KEY", "ANTHROPIC_API_KEY"],
        state=[
            "~/.local/share/opencode",
            "~/.local/state/opencode",
            "~/.config/opencode",
            "~/.cache/opencode",
        ],
    ),
}
