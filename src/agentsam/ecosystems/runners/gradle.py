"""Gradle, which writes a report for each class."""

from agentsam.ecosystems.model import Hook, Request, Runner
from agentsam.ecosystems.runners import junit

_SCRIPT = """\
gradle.allprojects { tasks.withType(Test).configureEach {
  outputs.upToDateWhen { false }
  outputs.cacheIf { false }
  filter.failOnNoMatchingTests = false
  [%s].each { filter.includeTestsMatching(it) }
} }
"""
# No variable can name an init script, and `./gradlew` is not looked for on the PATH. This edits a
# checkout that is thrown away.
_APPLY = """\
find . -name node_modules -prune -o -type f -name 'settings.gradle*' -print >"$hooks/settings"
[ -s "$hooks/settings" ] || echo ./settings.gradle >"$hooks/settings"
while read -r file; do
  case $file in *.kts) named='from =' ;; *) named='from:' ;; esac
  printf '\\napply(%s System.getenv("AGENTSAM_GRADLE"))\\n' "$named" >>"$file"
done <"$hooks/settings"
export AGENTSAM_GRADLE="$hooks/chosen.gradle\""""


def _hook(request: Request) -> Hook:
    before, after = junit.gather("'*/build/test-results/*/TEST-*.xml'")
    methods = junit.jvm_methods(request.chosen or ())
    if not methods or {"gradle", "gradlew"}.isdisjoint(request.words):
        return Hook(before, after)
    tests = ", ".join(ascii(f"{classname}.{method}") for classname, method in methods)
    return Hook(f"{before}\n{_APPLY}", after, {"chosen.gradle": _SCRIPT % tests})


GRADLE = Runner(
    name="gradle",
    programs=("gradle", "gradlew"),
    hook=_hook,
    read=junit.read_by_class,
    settings=("gradlew", "gradle.properties", "gradle/wrapper/*"),
)
