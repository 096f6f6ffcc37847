from tests.store.fixtures import app, database_url, new_database_url, open_app

__all__ = ["app", "database_url", "new_database_url", "open_app"]
