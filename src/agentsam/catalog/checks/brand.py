"""Brand compliance as a check like any other."""

from agentsam.catalog.brand import policy as policies
from agentsam.catalog.brand.claims import check_claims
from agentsam.catalog.brand.naming import check_naming
from agentsam.catalog.brand.notice import check_notice
from agentsam.catalog.brand.origins import check_licensing, check_provenance
from agentsam.catalog.brand.scan import Scan
from agentsam.catalog.checks.kit.report import CheckContext, workflow


def examine(scan: Scan) -> Scan:
    for part in (check_naming, check_claims, check_licensing, check_provenance, check_notice):
        part(scan)
    said = f"Read {len(scan.paths)} files under the brand policy. {policies.DISCLAIMER}"
    scan.report.examined = dict.fromkeys(("naming", "claims", "licensing", "provenance"), said)
    scan.report.facts = {"mentions": dict(+scan.references), "scope": policies.DISCLAIMER}
    return scan


def _examine(check: CheckContext) -> None:
    policy = policies.load(check.starting_files, check.inputs["policy"])
    examine(Scan(policy, check.files, check.report))


check = workflow(_examine)
