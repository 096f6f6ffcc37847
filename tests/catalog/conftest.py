from tests.work.conftest import make_bench  # noqa: F401
