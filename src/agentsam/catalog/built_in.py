"""This package's workflows, by name. Their code is imported when a run first needs it."""

from agentsam.engine.registry import Workflow

_CHECKS = {
    "brand-compliance": "brand:check",
    "change": "change:check",
    "dependency-audit": "packaging.dependencies:check",
    "evidence": "evidence:check",
    "facts": "facts:check",
    "fails-before": "reproduction:fails_before",
    "hygiene": "hygiene:check",
    "migrations": "migrations:check",
    "package-quality": "packaging.packages:check",
    "passes-after": "reproduction:passes_after",
    "published": "release:published",
    "regression": "regression:check",
    "release": "release:check",
    "screenshots": "screenshots:check",
}
CHECKS = {
    name: Workflow(f"agentsam.check.{name}", f"agentsam.catalog.checks.{source}")
    for name, source in _CHECKS.items()
}
ANALYSIS = Workflow("agentsam.feedback-analysis", "agentsam.catalog.analysis:scheduled")
PROMOTION = Workflow("agentsam.promotion", "agentsam.catalog.promotion:promote", stays=True)
WORKFLOWS = (*CHECKS.values(), ANALYSIS, PROMOTION)
TOOLS_OF_CHECK = {
    "fails-before": ("terminal.exec",),
    "package-quality": ("terminal.exec", "network"),
    "passes-after": ("terminal.exec",),
    "published": ("network",),
    "regression": ("terminal.exec",),
    "release": ("network",),
    "screenshots": ("terminal.exec",),
}
"""What a skill must require to use a check, beyond reading files."""
