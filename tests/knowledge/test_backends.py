"""One suite for every vector backend. Vectorize is a stand-in; PostgreSQL is real."""

import math
import random
from array import array
from dataclasses import replace

import pytest

from agentsam import AgentsamError
from agentsam.knowledge.semantic.backends import open_backend
from agentsam.knowledge.semantic.cache import VectorCache, key_of
from agentsam.knowledge.settings import Cloudflare, Semantic, Settings
from tests.support.postgres import shared_server

A, B, C = map(key_of, "abc")


def packed(*numbers):
    return array("f", numbers).tobytes()


@pytest.fixture(params=["sqlite", "pgvector", "vectorize"])
def backend_for(request, tmp_path, services, monkeypatch):
    if request.param == "pgvector":
        url = shared_server().new_database(pgvector=True)
        monkeypatch.setenv("AGENTSAM_VECTOR_DATABASE_URL", url)
    cloudflare = Cloudflare("acct", base_url=services.url, vectorize_index="code")

    def backend_for(model="first", dimensions=2):
        semantic = Semantic("fastembed", model, dimensions, backend=request.param)
        settings = Settings(semantic=semantic, cloudflare=cloudflare)
        return open_backend(settings, VectorCache(tmp_path, semantic), "repo")

    return backend_for


def test_the_nearest_come_first_and_only_from_the_given_keys(backend_for):
    assert backend_for().nearest(packed(1, 0), {A}, 5) == []
    backend_for().add({A: packed(1, 0), B: packed(0.6, 0.8), C: packed(0, 1)})
    found = backend_for().nearest(packed(0, 1), {A, B, C}, 2)
    assert found == [(C, pytest.approx(1)), (B, pytest.approx(0.8))]
    assert [key for key, _ in backend_for().nearest(packed(0, 1), {A, B}, 5)] == [B, A]
    assert backend_for().nearest(packed(0, 1), set(), 5) == []


def test_adding_again_makes_no_duplicate(backend_for):
    for _ in range(2):
        backend_for().add({A: packed(1, 0)})
    assert backend_for().held() == {A}
    assert len(backend_for().nearest(packed(1, 0), {A}, 5)) == 1


def test_removing_takes_only_the_given_keys_of_the_given_model(backend_for, tmp_path):
    for model in ("first", "second"):
        backend_for(model).add({A: packed(1, 0), B: packed(0, 1)})
    second = VectorCache(tmp_path, Semantic("fastembed", "second", 2)).space
    backend_for().remove(second, [A, C])
    assert (backend_for().held(), backend_for("second").held()) == ({A, B}, {B})
    assert [key for key, _ in backend_for("second").nearest(packed(1, 0), {A, B}, 5)] == [B]


def test_models_and_sizes_are_kept_apart(backend_for):
    backend_for().add({A: packed(1, 0)})
    assert backend_for("second").held() == backend_for(dimensions=3).held() == set()
    backend_for("second").add({A: packed(0, 1)})
    assert backend_for().nearest(packed(1, 0), {A}, 5) == [(A, pytest.approx(1))]
    assert backend_for("second").nearest(packed(1, 0), {A}, 5) == [(A, pytest.approx(0))]


def test_near_vectors_survive_the_local_shortlist_and_are_ordered_exactly(tmp_path):
    generator = random.Random(1)
    question = [generator.gauss(0, 1) for _ in range(128)]
    vectors = {}
    for n in range(3000):
        pull = 0.5 if n < 10 else 0  # a cosine of about 0.45, as a weak real match has
        row = [pull * number + generator.gauss(0, 1) for number in question]
        length = math.hypot(*row)
        vectors[key_of(str(n))] = [number / length for number in row]
    semantic = Semantic("fastembed", "first", 128)
    backend = open_backend(Settings(semantic=semantic), VectorCache(tmp_path, semantic), "repo")
    backend.add({key: packed(*row) for key, row in vectors.items()})
    truth = sorted(vectors, key=lambda key: -sum(map(float.__mul__, vectors[key], question)))
    assert [key for key, _ in backend.nearest(packed(*question), vectors.keys(), 8)] == truth[:8]


def test_pgvector_names_its_variable_and_never_its_value(tmp_path, monkeypatch):
    semantic = replace(Semantic("fastembed", "first", 2), backend="pgvector")
    backend = open_backend(Settings(semantic=semantic), VectorCache(tmp_path, semantic), "repo")
    for value in ("", "hunter2"):
        monkeypatch.setenv("AGENTSAM_VECTOR_DATABASE_URL", value)
        with pytest.raises(AgentsamError, match="AGENTSAM_VECTOR_DATABASE_URL") as refusal:
            backend.held()
        assert "hunter2" not in refusal.value.message
