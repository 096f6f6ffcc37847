"""Which declared dependency provides an import."""

import re
import sys
from collections.abc import Collection, Mapping

from agentsam.catalog.checks.packaging.imports import Import
from agentsam.catalog.checks.packaging.manifests import normal

# Besides this interpreter's own: those that other versions have, and the type checkers'.
_OTHER_PYTHONS = """__main__ _typeshed aifc annotationlib asynchat asyncore audioop cgi cgitb chunk
compression crypt distutils imghdr imp lib2to3 mailcap msilib nis nntplib ossaudiodev pipes smtpd
sndhdr spwd sunau telnetlib test tomllib uu xdrlib"""
_NODE_MODULES = """assert async_hooks buffer child_process cluster console constants crypto dgram
diagnostics_channel dns domain events fs http http2 https inspector module net os path perf_hooks
process punycode querystring readline repl stream string_decoder sys timers tls trace_events tty url
util v8 vm wasi worker_threads zlib"""
_PYTHON = sys.stdlib_module_names | set(_OTHER_PYTHONS.split())
_NODE = set(_NODE_MODULES.split())
# For where nothing is installed: well-known modules whose names do not follow from the package's.
_MODULES = {
    "agent-client-protocol": "acp",
    "attrs": "attr attrs",
    "beautifulsoup4": "bs4",
    "djangorestframework": "rest_framework",
    "dnspython": "dns",
    "grpcio": "grpc",
    "matplotlib": "matplotlib mpl_toolkits pylab",
    "mysqlclient": "MySQLdb",
    "opencv-python": "cv2",
    "opencv-python-headless": "cv2",
    "pillow": "PIL",
    "protobuf": "google",
    "pycryptodome": "Crypto",
    "pygobject": "gi",
    "pymongo": "bson gridfs pymongo",
    "pymupdf": "fitz pymupdf",
    "pytest": "_pytest pytest",
    "pywin32": "pythoncom pywintypes win32api win32com win32con win32file",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
    "setuptools": "pkg_resources setuptools",
}
_NAMESPACES = ("azure", "backports", "google", "jaraco", "opentelemetry", "ruamel", "zope")
_SCRIPT_PACKAGE = re.compile(r"(@[\w.-]+/[\w.-]+|\w[\w.-]*)(/[^:!]*)?")


def outside_name(ecosystem: str, found: Import) -> str | None:
    """The top module or the package that it names, unless that is relative or built in."""
    if ecosystem == "python":
        top = found.module.partition(".")[0]
        return top if top and top not in _PYTHON else None
    match = _SCRIPT_PACKAGE.fullmatch(found.module)
    return match[1] if match and match[1] not in _NODE else None


def providers(
    ecosystem: str,
    names: Collection[str],
    declared: Collection[str],
    installed: Mapping[str, Collection[str]],
) -> dict[str, set[str]]:
    """For each imported name. `installed` gives the top modules of packages, where known."""
    if ecosystem == "npm":
        return {name: {name} & set(declared) for name in names}

    def is_sure(package: str, name: str) -> bool:
        if modules := installed.get(package):
            return name in modules
        is_namespace = name in _NAMESPACES and package.startswith(f"{name}-")
        return normal(name) == package or name in _MODULES.get(package, "").split() or is_namespace

    found = {name: {package for package in declared if is_sure(package, name)} for name in names}
    spare = set(declared).difference(*found.values()) - {p for p in installed if installed[p]}
    for name in (name for name in names if not found[name]):
        # Such as yaml from PyYAML. A package that explains another import explains no more.
        found[name] = {package for package in spare if _is_alike(package, normal(name))}
    return found


def _is_alike(package: str, name: str) -> bool:
    if package.startswith("types-") or package.endswith("-stubs"):
        return False
    return len(name) > 2 and name.replace("-", "") in package.replace("-", "")
