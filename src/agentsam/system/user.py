"""Who runs this process."""

import getpass


def user_name() -> str | None:
    """None where the account has no name, as in some containers."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None
