"""`agentsam brand`."""

from typing import Annotated, Any

import typer

from agentsam.cli.output import FAILED, OK, Json, commands, print_json, say
from agentsam.system.project import Project

cli = commands("Hold names, claims, licences and provenance to your policy. Not legal advice.")
PolicyPath = Annotated[str, typer.Option("--policy", help="From the top of the repository.")]
_POLICY = "brand/policy.json"


@cli.command()
def init(
    name: Annotated[str | None, typer.Argument(help="The project's name.")] = None,
    as_json: Json = False,
) -> None:
    """Write an empty policy and its five documents into brand/."""
    from agentsam.control import brand

    written = brand.init(Project.find(), name)
    return print_json({"written": written}) if as_json else say("\n".join(written))


@cli.command()
def check(policy: PolicyPath = _POLICY, as_json: Json = False) -> None:
    """Report what the policy refuses. Exits 1 if any finding is an error."""
    from agentsam.control import brand

    feedback = brand.check(Project.find(), policy)
    if as_json:
        print_json(feedback)
    else:
        for finding in feedback["findings"]:
            say(_line(finding | finding.get("location", {})))
        say(f"{len(feedback['findings'])} findings. {feedback['scope']}")
        if feedback["recommendedActions"]:
            say("Some can be corrected safely: agentsam brand fix")
    raise typer.Exit(FAILED if feedback["verdict"] == "revise" else OK)


@cli.command()
def fix(
    apply: Annotated[bool, typer.Option("--apply", help="Make the safe changes.")] = False,
    policy: PolicyPath = _POLICY,
    as_json: Json = False,
) -> None:
    """Plan the corrections that are safe, and list what needs a person."""
    from agentsam.control import brand

    plan = brand.fix(Project.find(), policy, apply)
    if as_json:
        return print_json(plan)
    safe = [f"{e['path']}:{e['line']}: {e['old']} -> {e['new']}" for e in plan["edits"]]
    if plan["notice"]:
        safe.append(f"{plan['notice']}: generate it")
    done = "Corrected:" if apply else "Safe corrections, which --apply makes:"
    for title, lines in ((done, safe), ("For you to decide:", list(map(_line, plan["manual"])))):
        if lines:
            say("\n  ".join([title, *lines]))
    return say(plan["scope"] if safe or plan["manual"] else "There is nothing to correct.")


@cli.command()
def notice(
    show: Annotated[bool, typer.Option("--print", help="Print it, and write nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a person's version.")] = False,
    policy: PolicyPath = _POLICY,
    as_json: Json = False,
) -> None:
    """Write the trademark and attribution notice, unless you have taken it over."""
    from agentsam.control import brand

    done = brand.notice(Project.find(), policy, force, not show)
    if as_json:
        return print_json(done)
    kept = "is up to date" if done["state"] == "current" else "is kept by hand, and was left alone"
    return say(
        done["text"] if show else f"{done['path']} {'was written' if done['written'] else kept}."
    )


def _line(finding: dict[str, Any]) -> str:
    place = "".join(f"{finding[key]}:" for key in ("path", "line") if finding.get(key))
    return f"{place} {finding['severity']} {finding['category']}: {finding['message']}".strip()
