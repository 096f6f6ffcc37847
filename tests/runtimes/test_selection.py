import pytest

from agentsam import AgentsamError
from agentsam.contracts.runtime import RuntimeDescriptor, RuntimeRequirements, select
from agentsam.runtimes.inventory import select_runtime
from agentsam.runtimes.spec import check_runtime
from agentsam.system.project import Project
from tests.support import require_program, write_files


def offer(provider="local", substrate="host", status="ready", **capabilities):
    return RuntimeDescriptor(
        provider=provider,
        substrate=substrate,
        status=status,
        lifecycle="persistent",
        runtime_adapter="ssh",
        capabilities=capabilities,
    )


FLEET = {
    "a-asleep": offer("aws", "vm", "sleeping", gpu=True),
    "c-here": offer(gpu=False),
    "b-online": offer("gcp", "container", "online", gpu=True),
    "d-here": offer(),
    "e-silent": offer("fly", status=None, gpu=True),
}


@pytest.mark.parametrize(
    ("requirements", "chosen", "eligible"),
    [
        ({}, "c-here", 4),
        ({"capabilities": ["gpu"]}, "b-online", 2),
        ({"capabilities": {"gpu": True, "gui": False}, "status": "sleeping"}, "a-asleep", 1),
        ({"provider": "google_cloud"}, "b-online", 1),
        ({"preferred_providers": ["fly", "aws"], "preferred_substrates": ["host"]}, "a-asleep", 4),
        ({"preferredSubstrates": ["container", "vm"]}, "b-online", 4),
    ],
)
def test_requirements_filter_and_only_preferences_order(requirements, chosen, eligible):
    selection = select(FLEET, RuntimeRequirements.model_validate(requirements)).to_wire()
    assert selection["schema"] == "agentsam.runtime-selection.v1"
    assert (selection["runtime_id"], selection["eligible_count"]) == (chosen, eligible)
    assert selection["rejected_count"] == len(FLEET) - eligible
    assert selection["runtime"]["runtime_adapter"] == "ssh"


def test_no_match_lists_every_mismatch():
    with pytest.raises(
        AgentsamError, match="c-here has provider local instead of fly and lacks"
    ) as no:
        select(FLEET, RuntimeRequirements(provider="fly", capabilities=["gpu"]))
    assert no.value.code == "runtime_unavailable"
    found = {entry["id"]: entry["mismatches"] for entry in no.value.details["candidates"]}
    assert found["c-here"] == [
        {"field": "provider", "required": "fly", "actual": "local"},
        {"field": "capabilities.gpu", "required": True, "actual": False},
    ]
    assert [mismatch["field"] for mismatch in found["e-silent"]] == ["status"]


def test_the_built_in_runtimes_are_chosen_by_what_works_now(tmp_path):
    require_program("bwrap")
    project = Project(tmp_path)
    assert select_runtime(project, {"capabilities": ["isolation"]}).runtime_id == "sandbox"
    with pytest.raises(AgentsamError, match="container is offline"):
        select_runtime(project, {"substrate": "container"})
    with pytest.raises(AgentsamError, match="Did you mean 'capabilities'"):
        select_runtime(project, {"capabilites": ["gpu"]})


def test_a_runtime_that_cannot_be_used_is_refused_with_the_remedy(tmp_path, podman, monkeypatch):
    with pytest.raises(AgentsamError, match="Did you mean 'sandbox'"):
        check_runtime(Project(tmp_path), "Sandbox")
    with pytest.raises(AgentsamError, match="needs `image"):
        check_runtime(Project(tmp_path), "container")
    write_files(tmp_path, {"agentsam.toml": podman.settings.replace("busybox", "absent")})
    with pytest.raises(AgentsamError, match="podman pull localhost/absent"):
        check_runtime(Project(tmp_path), "container")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AgentsamError, match="needs bubblewrap"):
        check_runtime(Project(tmp_path), "sandbox")
