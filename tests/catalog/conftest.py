from tests.store.fixtures import new_database_url  # noqa: F401
from tests.work.conftest import make_sample  # noqa: F401
