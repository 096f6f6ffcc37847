"""Optional dependencies."""

from importlib import import_module

from agentsam.contracts.errors import invalid


def require_extra(extra: str, module: str, needed_by: str) -> None:
    try:
        import_module(module)
    except ImportError:
        raise invalid(f"{needed_by} needs an extra: pip install 'agentsam[{extra}]'.") from None
