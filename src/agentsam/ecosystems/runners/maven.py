"""Maven's Surefire, which writes a report for each class and reads `-Dtest` from MAVEN_OPTS."""

import shlex

from agentsam.ecosystems.model import Hook, Request, Runner
from agentsam.ecosystems.runners import junit

# Most modules of a build have none of the chosen tests, and a planted fault is no matter of style.
_NARROWED = (
    " -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false -Djacoco.skip=true"
    " -Dcheckstyle.skip=true -Dspotless.check.skip=true"
)


def _hook(request: Request) -> Hook:
    before, after = junit.gather("'*/target/*-reports/TEST-*.xml'")
    if methods := junit.jvm_methods(request.chosen or ()):
        tests = ",".join(f"{classname}#{method}" for classname, method in methods)
        before += f"\nexport MAVEN_OPTS=$MAVEN_OPTS{shlex.quote(f'{_NARROWED} -Dtest={tests}')}"
    return Hook(before, after, variables=["MAVEN_OPTS"])


MAVEN = Runner(
    name="maven",
    programs=("mvn", "mvnw"),
    hook=_hook,
    read=junit.read_by_class,
    settings=("mvnw", ".mvn/*", ".mvn/wrapper/*"),
)
