import os
import subprocess
import threading
import time

import pytest

from agentsam import App
from agentsam.control import knowledge
from agentsam.control.wiring import with_built_ins
from agentsam.knowledge import Repository
from agentsam.system.project import Project
from agentsam.testing import FakeClock
from tests.knowledge.stand_ins import configure
from tests.knowledge.test_index import answers, fresh_copy, indexed
from tests.support import AGENTSAM, agentsam, git, make_repository, write_files

BY_MEANING = "halt the automobile"


def embed(root):
    return Repository(root).index().semantic


def test_a_question_finds_code_that_shares_no_word_with_it(shop, services, monkeypatch):
    assert not Repository(shop).retrieve(BY_MEANING).evidence
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-the-test")
    configure(shop, services)
    assert embed(shop)["state"] == "complete"
    packet = Repository(shop).retrieve(BY_MEANING)
    assert (packet.evidence[0].path, packet.evidence[0].lane) == ("shop/vehicle.py", "semantic")
    assert (packet.receipt["outcome"], packet.receipt["embeddingCalls"]) == ("READY", 1)
    assert set(services.tokens) == {"Bearer the-key-of-the-test"}
    calls = len(services.requests)
    assert Repository(shop).retrieve(BY_MEANING).evidence == packet.evidence
    assert "semantic" not in Repository(shop).retrieve("fix checkout_total").receipt["lanes"]
    assert embed(shop)["embeddingCalls"] == 0
    assert len(services.requests) == calls


def test_after_touches_a_rename_a_deletion_and_an_edit_only_the_edit_is_embedded(
    shop, services, tmp_path_factory
):
    configure(shop, services)
    embed(shop)
    services.batches.clear()
    for file in shop.rglob("*.py"):
        file.touch()
    (shop / "shop/vehicle.py").rename(shop / "shop/truck.py")
    (shop / "shop/pets.py").unlink()
    cart = shop / "shop/cart.py"
    cart.write_text(cart.read_text().replace("    basket.app", "    check(item)\n    basket.app"))
    report = embed(shop)
    assert services.batches == [
        ["def add_item(basket, item):\n    check(item)\n    basket.append(item)"]
    ]
    assert (report["embeddingCalls"], report["chunksEmbedded"]) == (1, 1)
    questions = BY_MEANING, "feed the canine", "basket items"
    results = answers(shop, *questions)
    assert results[0][0].path == "shop/truck.py"
    assert not {"shop/vehicle.py", "shop/pets.py"} & {e.path for found in results for e in found}
    assert results == answers(fresh_copy(shop, tmp_path_factory), *questions)


def test_a_rate_limit_and_a_killed_worker_cost_no_batch_twice(tmp_path, services):
    root = make_repository(tmp_path, {"vehicle.py": "def brake(car): ...\n"})
    configure(root, services, batch_size=2)
    embed(root)
    Repository(root).retrieve(BY_MEANING)
    services.batches.clear()
    write_files(root, {f"new{n:02}.py": f"def step{n}(): ...\n" for n in range(20)})
    limited = 429, {"error": "slow down"}, {"retry-after": "3600"}
    services.intercept = lambda _: limited if len(services.batches) == 3 else None

    assert "continues it after" in agentsam("index", cwd=root, status=3).stdout
    status = knowledge.status(Project(root))["semantic"]
    assert (status["embedded"], status["setback"]["code"]) == (7, "rate_limited")
    assert "429" in status["setback"]["message"]
    packet = Repository(root).retrieve(BY_MEANING)
    assert (packet.evidence[0].path, packet.receipt["outcome"]) == (
        "vehicle.py",
        "SEMANTIC_REQUIRED",
    )
    asked = len(services.requests)
    assert embed(root)["state"] == "waiting"
    assert len(services.requests) == asked

    in_flight, killed = threading.Event(), threading.Event()

    def hang_on_batch_six(_):
        if len(services.batches) == 5 and not killed.is_set():
            in_flight.set()
            killed.wait()
            return 503, {}, {}
        return None

    services.intercept = hang_on_batch_six
    later = int(time.time() + 3700) * 1000
    script = (
        "from agentsam import App; from agentsam.testing import FakeClock\n"
        "from agentsam.control.wiring import with_built_ins\n"
        f"with_built_ins(App(clock=FakeClock({later}))).work(until_idle=True)"
    )
    with subprocess.Popen([AGENTSAM[0], "-c", script], cwd=root) as worker:
        assert in_flight.wait(120)
        worker.kill()
    killed.set()
    app = with_built_ins(App(project=root, clock=FakeClock(later + 600_000)))
    app.work(until_idle=True)
    run = app.get(status["setback"]["runId"])
    app.close()
    assert (run.status, run.queue) == ("completed", "embeddings")
    assert len(services.batches) == 10 and len(set(services.texts)) == 20
    assert knowledge.status(Project(root))["semantic"]["setback"] is None


def test_a_worktree_embeds_only_its_difference_and_sees_only_itself(
    shop, services, tmp_path_factory
):
    configure(shop, services)
    embed(shop)
    other = tmp_path_factory.mktemp("worktree") / "other"
    git(shop, "worktree", "add", "-q", other)
    configure(other, services)
    write_files(other, {"shop/vehicle.py": "def brake(car):\n    car.parked = True\n"})
    services.batches.clear()
    assert Repository(other).index().files_parsed == 1
    assert services.texts == ["def brake(car):\n    car.parked = True"]
    for root, own, foreign in ((shop, "speed", "parked"), (other, "parked", "speed")):
        for question in (BY_MEANING, "car speed parked"):
            text = " ".join(item.text for item in Repository(root).retrieve(question).evidence)
            assert own in text and foreign not in text


def test_ignored_files_reach_neither_the_store_nor_the_embedder(tmp_path, services):
    marker = "zebramarker"
    files = {
        ".gitignore": "agentsam.toml\n.env\n*.log\nbuild/\n",
        "src/.gitignore": "!keep.log\nlocal.py\n",
        "src/keep.log": "kept\n",
        "src/a.py": "a = 1\n",
        **dict.fromkeys([".env", "src/local.py", "src/b.log", "build/c.py"], f"{marker} = 1\n"),
    }
    root = make_repository(tmp_path, files)
    write_files(root, {"untracked.py": f"b = 'sk-{'a1' * 15}'\n"})
    configure(root, services)
    embed(root)
    assert indexed(root) == sorted(git(root, "ls-files", "-co", "--exclude-standard").split())
    assert {"src/keep.log", "untracked.py"} <= set(indexed(root))
    assert "b = '[redacted]'" in services.texts and marker not in " ".join(services.texts)
    stored = b"".join(f.read_bytes() for f in (root / ".git/agentsam").rglob("*") if f.is_file())
    assert b"kept" in stored and marker.encode() not in stored


def test_models_never_mix_and_switching_back_is_free(shop, services):
    calls = []
    for model in ("first", "second", "first"):
        configure(shop, services, model=model)
        before = len(services.requests)
        if model == "second":
            unready = Repository(shop).retrieve(BY_MEANING)
            assert not unready.evidence and unready.receipt["outcome"] == "SEMANTIC_REQUIRED"
        embed(shop)
        assert Repository(shop).retrieve(BY_MEANING).evidence[0].path == "shop/vehicle.py"
        calls.append(len(services.requests) - before)
    assert calls == [2, 2, 0]


def test_max_calls_stops_an_index_and_the_next_one_goes_on(shop, services):
    configure(shop, services, batch_size=4, max_calls=2)
    report = embed(shop)
    assert (report["state"], report["setback"]["code"]) == ("failed", "budget_exhausted")
    assert len(services.batches) == 2
    assert embed(shop)["state"] == "complete"
    assert len(services.texts) == len(set(services.texts)) == report["chunks"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": "bad key the-key-of-the-test"}, {}), '[redacted]"} Check $OPENAI_API_KEY'),
        ((429, {"error": {"code": "insufficient_quota"}}, {}), "insufficient_quota"),
        ((200, {"data": [{"embedding": [1, 2]}] * 64}, {}), "gives 2 dimensions"),
    ],
)
def test_a_lasting_refusal_is_not_retried_and_words_still_find(
    shop, services, monkeypatch, reply, message
):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-the-test")
    configure(shop, services)
    services.intercept = lambda _: reply
    report = embed(shop)
    assert report["state"] == "failed" and message in report["setback"]["message"]
    packet = Repository(shop).retrieve("hungry dog")
    assert (packet.evidence[0].path, packet.receipt["outcome"]) == (
        "shop/pets.py",
        "SEMANTIC_OPTIONAL",
    )
    assert len(services.requests) == 1


def test_changing_the_backend_uploads_without_embedding_again(shop, services):
    configure(shop, services)
    chunks = embed(shop)["chunks"]
    configure(shop, services, backend="vectorize", cloudflare={"vectorize_index": "code"})
    assert embed(shop)["embeddingCalls"] == 0
    assert len(services.vectors) == chunks
    assert Repository(shop).retrieve(BY_MEANING).evidence[0].path == "shop/vehicle.py"
    services.intercept = lambda _: (503, {}, {})
    packet = Repository(shop).retrieve(BY_MEANING)
    assert "Vectorize answered 503" in packet.receipt["warnings"][0]


def test_the_managed_lane_quotes_local_files_as_they_are_and_falls_back(shop, services):
    configure(shop, services, semantic=False, cloudflare={"ai_search_instance": "docs"})
    services.passages = [
        ("shop/vehicle.py", "def brake(car): outdated"),
        ("manual.pdf", "Press it."),
    ]
    first, second = Repository(shop).retrieve(BY_MEANING).evidence
    assert (first.lane, first.text) == ("managed", "def brake(car):\n    car.speed = 0")
    assert (second.path, second.text) == ("ai-search:manual.pdf", "Press it.")
    for reply in ((500, {}, {}), (200, {"result": None}, {})):
        services.intercept = lambda _, reply=reply: reply
        packet = Repository(shop).retrieve("hungry dog")
        assert packet.evidence[0].path == "shop/pets.py"
        assert "local lanes answered" in packet.receipt["warnings"][0]


def test_the_probe_tries_each_lane_and_sends_no_code(shop, services):
    configure(shop, services, cloudflare={"ai_search_instance": "docs"})
    services.intercept = lambda path: (403, {}, {}) if "ai-search" in path else None
    lanes = {result["lane"]: result for result in knowledge.probe(Project(shop))}
    working = {lane for lane, result in lanes.items() if result["ok"]}
    assert working == {"lexical", "structural", "semantic"}
    assert "$CLOUDFLARE_API_TOKEN" in lanes["managed"]["detail"]
    assert services.texts == ["probe"]


@pytest.mark.slow
def test_a_real_local_model_finds_by_meaning(shop):
    """The model comes from the Hugging Face hub, so outside CI it is used only if it loads."""
    settings = 'provider = "fastembed"\nmodel = "Xenova/all-MiniLM-L6-v2"\ndimensions = 384\n'
    write_files(shop, {"agentsam.toml": f"[knowledge.semantic]\n{settings}"})
    report = embed(shop)
    if report["setback"] and not os.environ.get("AGENTSAM_TESTS_REQUIRE_PROGRAMS"):
        pytest.skip(report["setback"]["message"])
    assert Repository(shop).retrieve("giving a puppy its dinner").evidence[0].path == "shop/pets.py"
