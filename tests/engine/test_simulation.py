import pytest

from tests.engine.simulation.world import World, play_in_memory
from tests.support import ALL_TESTS

# More are played with `python -m tests.engine.simulation`. Add any seed that fails there.
SEEDS = {
    "sqlite": [*range(20 if ALL_TESTS else 6), 211, 1091],
    "postgresql": range(10 if ALL_TESTS else 2),
}


def test_invariants_hold_after_every_commit_and_all_work_ends(new_database_url, tmp_path):
    for seed in SEEDS[new_database_url().partition(":")[0]]:
        try:
            World(seed, new_database_url(), tmp_path).play()
        except Exception as error:
            pytest.fail(f"Seed {seed}: {error!r}")


def test_a_seed_plays_out_the_same_way_in_a_file_and_in_memory(tmp_path):
    first = World(1, f"sqlite:///{tmp_path}/runs.db", tmp_path).play()
    assert first == play_in_memory(1, tmp_path) == play_in_memory(1, tmp_path)
    assert first.total() > 100
