"""Optional dependencies."""

from importlib import import_module

from agentsam.contracts.errors import invalid


def require_extra(extra: str, module: str, needed_by: str) -> None:
    try:
        import_module(module)
    except ImportError:
        # Not by name: that name in a public index is not ours.
        remedy = f"In your clone of agentsam, run `pip install '.[{extra}]'`."
        raise invalid(f"{needed_by} needs the extra {extra}. {remedy}") from None
