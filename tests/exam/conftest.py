from tests.work.conftest import make_sample, sample  # noqa: F401
