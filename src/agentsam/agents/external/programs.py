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
    variables: list[str] = []
    """Patterns of the variables that hold its login, gateway and certificates."""
    variables_if: dict[str, list[str]] = {}
    """More patterns, under the variable that makes it use a cloud's own login."""
    reads: list[str] = []
    """The repository's instruction files that it reads by itself."""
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


_GOOGLE_CLOUD = ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*")
PROGRAMS = {
    "codex": Program(
        command=["codex"],
        protocol="codex",
        package="@openai/codex",
        secrets=["CODEX_API_KEY"],
        variables=["CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE", "OPENAI_*"],
        reads=["AGENTS.md"],
        state=["$CODEX_HOME", "~/.codex"],
        hosts=["api.openai.com", "chatgpt.com", "auth.openai.com"],
    ),
    "claude": Program(
        command=["claude"],
        protocol="claude",
        package="@anthropic-ai/claude-code",
        secrets=["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        variables=[
            "ANTHROPIC_*",
            "CLAUDE_CODE_API_KEY_*",
            "CLAUDE_CODE_CLIENT_*",
            "CLAUDE_CODE_OAUTH_*",
            "CLAUDE_CODE_SKIP_*_AUTH",
            "CLAUDE_CODE_USE_*",
        ],
        variables_if={
            "CLAUDE_CODE_USE_BEDROCK": ["AWS_*"],
            "CLAUDE_CODE_USE_FOUNDRY": ["AZURE_CLIENT_*", "AZURE_TENANT_ID"],
            "CLAUDE_CODE_USE_VERTEX": [*_GOOGLE_CLOUD, "CLOUD_ML_REGION", "VERTEX_REGION_*"],
        },
        reads=["CLAUDE.md", ".claude/CLAUDE.md"],
        state=["$CLAUDE_CONFIG_DIR", "~/.claude", "~/.claude.json"],
        hosts=["api.anthropic.com", "platform.claude.com"],
    ),
    "gemini": Program(
        command=["gemini", "--acp"],
        package="@google/gemini-cli",
        secrets=["GEMINI_API_KEY"],
        variables=[
            "GEMINI_*",
            "GOOGLE_API_KEY",
            "GOOGLE_GENAI_*",
            "GOOGLE_*_BASE_URL",
            *_GOOGLE_CLOUD,
        ],
        # It reads no GEMINI.md in a folder that its user has not trusted, as a workspace is not.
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
        variables=["OPENCODE_*", "OPENROUTER_API_KEY"],
        reads=["AGENTS.md"],
        state=[
            "~/.local/share/opencode",
            "~/.local/state/opencode",
            "~/.config/opencode",
            "~/.cache/opencode",
        ],
    ),
}
