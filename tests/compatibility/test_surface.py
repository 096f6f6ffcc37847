from tests.compatibility.surface import RECORD, surface


def test_the_public_api_commands_flags_and_routes_are_as_recorded():
    """Record an addition on purpose. What has been released is never removed or changed."""
    assert list(surface()) == RECORD.read_text().splitlines()
