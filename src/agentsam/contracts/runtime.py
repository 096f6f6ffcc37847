"""What a runtime offers, what a caller requires of one, and the choice that follows."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field

from agentsam.contracts.documents import Document
from agentsam.contracts.errors import AgentsamError

Provider = Annotated[
    Literal["local", "google_cloud", "cloudflare", "aws", "azure", "fly", "custom"],
    BeforeValidator(lambda name: "google_cloud" if name == "gcp" else name),
]
Substrate = Literal["host", "vm", "container", "sandbox", "workstation", "microvm", "kubernetes"]
Lifecycle = Literal["persistent", "scale_to_zero", "ephemeral", "job"]
Adapter = Literal[
    "agentsamd", "execos_legacy", "cloudflare_sandbox", "docker_engine", "ssh", "provider_native"
]
Usable = Literal["ready", "online", "sleeping"]
Status = Literal[
    Usable, "starting", "offline", "error", "provisioning", "stopped", "failed", "deleting"
]
Architecture = Literal["arm64", "x86_64", "unknown"]
System = Literal["darwin", "linux", "windows", "macos", "unknown"]
Transport = Literal[
    "direct_https",
    "direct_wss",
    "cloudflare_tunnel",
    "vpc_service",
    "vpc_network",
    "service_binding",
    "local_socket",
    "provider_api",
    "ssh",
]
AuthMode = Literal["connection_token", "platform_bridge", "bridge_key", "service_binding"]

_READINESS: tuple[Status, ...] = get_args(Usable)
_EXACT = (
    "provider",
    "substrate",
    "provider_product",
    "lifecycle",
    "runtime_adapter",
    "architecture",
    "os",
    "transport",
    "auth_mode",
)


class RuntimeDescriptor(Document):
    """A place where commands can run."""

    model_config = ConfigDict(alias_generator=None)

    schema_id: Literal["agentsam.runtime.v1"] = Field(default="agentsam.runtime.v1", alias="schema")
    provider: Provider
    substrate: Substrate
    lifecycle: Lifecycle
    runtime_adapter: Adapter
    capabilities: dict[str, bool]
    status: Status | None = None
    architecture: Architecture | None = None
    os: System | None = None
    provider_product: str | None = None
    transport: Transport | None = None
    auth_mode: AuthMode | None = None


def _as_list(value: Any) -> Any:
    if isinstance(value, dict) and all(isinstance(wanted, bool) for wanted in value.values()):
        return [name for name, wanted in value.items() if wanted]
    return [value] if isinstance(value, str) else value


_Listed = BeforeValidator(_as_list)


class RuntimeRequirements(Document):
    """Everything is a hard requirement but the two preferences, which only order."""

    provider: Provider | None = None
    substrate: Substrate | None = None
    provider_product: str | None = None
    lifecycle: Lifecycle | None = None
    runtime_adapter: Adapter | None = None
    architecture: Architecture | None = None
    os: System | None = None
    transport: Transport | None = None
    auth_mode: AuthMode | None = None
    capabilities: Annotated[list[str], _Listed] = []
    statuses: Annotated[list[Status], _Listed] = Field(
        list(_READINESS), validation_alias=AliasChoices("statuses", "status")
    )
    preferred_providers: Annotated[list[Provider], _Listed] = []
    preferred_substrates: Annotated[list[Substrate], _Listed] = []

    @property
    def exact(self) -> dict[str, str]:
        return {name: value for name in _EXACT if (value := getattr(self, name))}

    def mismatches(self, runtime: RuntimeDescriptor) -> list[dict[str, Any]]:
        found: list[tuple[str, Any, Any]] = [
            (name, required, getattr(runtime, name))
            for name, required in self.exact.items()
            if getattr(runtime, name) != required
        ]
        for name in self.capabilities:
            if (actual := runtime.capabilities.get(name)) is not True:
                found.append((f"capabilities.{name}", True, actual))
        if runtime.status not in self.statuses:
            found.append(("status", self.statuses, runtime.status))
        return [dict(zip(("field", "required", "actual"), row, strict=True)) for row in found]

    def summary(self) -> dict[str, Any]:
        return {
            "schema": "agentsam.runtime-requirements.v1",
            "exact": self.exact,
            "capabilities": self.capabilities,
            "statuses": self.statuses,
            "preferredProviders": self.preferred_providers,
            "preferredSubstrates": self.preferred_substrates,
        }


class RuntimeSelection(Document):
    model_config = ConfigDict(alias_generator=None)

    schema_id: Literal["agentsam.runtime-selection.v1"] = Field(
        default="agentsam.runtime-selection.v1", alias="schema"
    )
    runtime_id: str
    runtime: RuntimeDescriptor
    requirements: dict[str, Any]
    eligible_count: int
    rejected_count: int


def select(
    candidates: Mapping[str, RuntimeDescriptor], wanted: RuntimeRequirements
) -> RuntimeSelection:
    mismatches = {name: wanted.mismatches(runtime) for name, runtime in candidates.items()}
    eligible = [name for name in candidates if not mismatches[name]]
    if not eligible:
        reasons = "; ".join(f"{name} {_in_words(found)}" for name, found in mismatches.items())
        raise AgentsamError(
            "runtime_unavailable",
            f"No runtime meets the requirements: {reasons}.",
            details={"candidates": [{"id": n, "mismatches": m} for n, m in mismatches.items()]},
        )

    def rank(name: str) -> tuple[int, int, int, str]:
        runtime = candidates[name]
        return (
            _position(runtime.provider, wanted.preferred_providers),
            _position(runtime.substrate, wanted.preferred_substrates),
            _position(runtime.status, _READINESS),
            name,
        )

    best = min(eligible, key=rank)
    return RuntimeSelection(
        runtime_id=best,
        runtime=candidates[best],
        requirements=wanted.summary(),
        eligible_count=len(eligible),
        rejected_count=len(candidates) - len(eligible),
    )


def _position(value: str | None, order: Sequence[str]) -> int:
    return order.index(value) if value in order else len(order)


def _in_words(mismatches: list[dict[str, Any]]) -> str:
    def phrase(field: str, required: Any, actual: Any) -> str:
        if field.startswith("capabilities."):
            return f"lacks {field.removeprefix('capabilities.')}"
        if field == "status":
            return f"is {actual or 'of unknown status'}"
        return f"has {field} {actual or 'unset'} instead of {required}"

    return " and ".join(phrase(**mismatch) for mismatch in mismatches)
