import pytest

from agentsam import AgentsamError, Budget
from agentsam.control import knowledge
from agentsam.control.wiring import with_built_ins
from agentsam.knowledge import Repository
from agentsam.knowledge.resolver import resolve, write_back
from agentsam.system.project import Project
from tests.knowledge.stand_ins import configure
from tests.support import git, write_files

PUBLISHED = "knowledge.generation.published"


@pytest.fixture
def app(app, shop):
    @with_built_ins(app).workflow
    async def ask(run, question, tree=None):
        return (await resolve(run, "knowledge", question, tree=tree)).to_wire()

    @app.workflow
    async def accept(run, objective, tree, changed):
        evidence = [{"kind": "test", "status": "passed", "summary": "12 passed"}]
        await write_back(
            run, "back", objective=objective, tree=tree, changed=changed, evidence=evidence
        )

    return app


def finish(app, *start, **options):
    run_id = app.start(*start, **options)
    app.work(until_idle=True)
    return run_id, app.result(run_id, 0)


def snapshot(root, files):
    """A tree in the project's snapshots. The working folder is left as it was."""
    write_files(root, files)
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "Snapshot")
    tree = git(root, "rev-parse", "HEAD^{tree}").strip()
    Project(root).ensure_state()
    git(root, "init", "-q", "--bare", Project(root).snapshots)
    git(root, "push", "-q", Project(root).snapshots, f"HEAD:refs/heads/{tree}")
    git(root, "reset", "-q", "--hard", "HEAD~")
    return tree


def test_a_missing_index_suspends_the_run_until_it_is_published(app):
    @app.workflow
    async def bystander(run):
        return await run.wait_for_event(PUBLISHED)

    run_id, waiting = app.start("ask", "discount"), app.start(bystander)
    app.work(until_idle=True, queues=["agent_runs"])
    parent, child = app.tree(run_id)
    assert parent.status == "waiting_child"
    assert (child.workflow, child.queue, child.status) == ("repository.index", "indexing", "queued")
    app.work(until_idle=True)
    packet = app.result(run_id, 0)
    receipt = packet["receipt"]
    assert (receipt["preflight"], receipt["outcome"]) == ("INDEX_REQUIRED", "READY")
    assert packet["evidence"][0]["path"] == "shop/prices.py"
    assert [event.type for event in app.events(child.id)].count(PUBLISHED) == 1
    assert app.result(waiting, 0)["generationId"] == receipt["generationId"]


def test_a_run_sees_its_own_tree_and_reuses_the_rest(app, shop):
    Repository(shop).index()
    tree = snapshot(shop, {"shop/prices.py": "def rebate(): ...\n"})
    run_id, packet = finish(app, "ask", "rebate", tree)
    receipt = packet["receipt"]
    assert packet["evidence"][0]["symbol"] == "rebate"
    assert (receipt["preflight"], receipt["filesParsed"], receipt["cacheHits"]) == ("READY", 1, 6)
    assert len(app.tree(run_id)) == 1
    assert not Repository(shop).retrieve("rebate").evidence


def test_a_failed_update_serves_the_files_that_are_still_true(app, shop, monkeypatch):
    Repository(shop).index()
    write_files(shop, {"shop/prices.py": "def rebate(): ...\n"})

    def disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("agentsam.knowledge.database.IndexDatabase.add_document", disk_full)
    _, packet = finish(app, "ask", "basket discount")
    assert packet["receipt"]["outcome"] == "STALE_BUT_USABLE"
    assert "No space left" in packet["receipt"]["warnings"][0]
    paths = {item["path"] for item in packet["evidence"]}
    assert "shop/cart.py" in paths and "shop/prices.py" not in paths


def test_a_broken_index_does_not_fail_the_run(app, shop):
    Repository(shop).index()
    for file in (shop / ".git/agentsam/knowledge").glob("index-*"):
        file.write_bytes(b"rubbish" * 1000)
    _, packet = finish(app, "ask", "discount")
    assert (packet["evidence"], packet["receipt"]["outcome"]) == ([], "UNAVAILABLE")
    assert "damaged" in packet["receipt"]["warnings"][0]


def test_vectors_are_waited_for_only_when_words_find_little(app, shop, services):
    configure(shop, services, batch_size=6, price_per_million_tokens=2)
    Repository(shop).index(embed=False)
    _, packet = finish(app, "ask", "hungry dog")
    assert packet["receipt"]["outcome"] == "SEMANTIC_OPTIONAL" and not services.requests
    run_id, packet = finish(app, "ask", "halt the automobile")
    receipt, usage = packet["receipt"], app.get(run_id).usage
    assert (receipt["preflight"], receipt["outcome"]) == ("SEMANTIC_REQUIRED", "READY")
    assert packet["evidence"][0]["path"] == "shop/vehicle.py"
    assert receipt["embeddingCalls"] == usage.embedding_calls == len(services.batches) == 3
    assert usage.cost_usd == pytest.approx(len(services.texts) * 10 * 2 / 1e6)


def test_the_budget_of_the_run_bounds_embedding(app, shop, services):
    configure(shop, services, batch_size=2)
    _, packet = finish(app, "ask", "halt the automobile", budget=Budget(max_embedding_calls=2))
    assert len(services.requests) == 2
    assert packet["receipt"]["outcome"] == "SEMANTIC_REQUIRED"
    assert "max_embedding_calls" in packet["receipt"]["warnings"][0]


def test_a_long_rate_limit_does_not_hold_the_run(app, shop, services, clock):
    configure(shop, services)
    services.intercept = lambda _: (429, {}, {"retry-after": "18000"})
    run_id = app.start("ask", "halt the automobile")
    app.work(until_idle=True)
    assert app.get(run_id).status == "waiting_child"
    clock.advance("11m")
    app.work(until_idle=True)
    assert app.result(run_id, 0)["receipt"]["outcome"] == "SEMANTIC_REQUIRED"
    assert len(services.requests) == 1


def test_accepted_work_is_indexed_embedded_and_recalled(app, shop, services):
    configure(shop, services)
    Repository(shop).index()
    services.batches.clear()
    tree = snapshot(shop, {"shop/prices.py": "def rebate(): ...\n"})
    run_id, _ = finish(app, "accept", "Reward loyal customers", tree, ["shop/prices.py"])
    assert services.texts == ["def rebate(): ..."]
    assert finish(app, "ask", "rebate", tree)[1]["receipt"]["filesParsed"] == 0
    evidence = {e["path"]: e for e in finish(app, "ask", "loyal customers")[1]["evidence"]}
    assert "12 passed" in evidence[run_id]["text"]
    assert evidence["shop/prices.py"]["reason"] == f"named in {run_id}"


def test_the_receipt_credits_only_files_that_came_before_their_use(app):
    @app.workflow
    async def task(run):
        await resolve(run, "first", "hungry")
        used = {"filesRead": ["shop/pets.py", "README.md"], "filesChanged": ["README.md"]}
        await run.record("agent", "agent.finished", "", used | {"searches": 2})
        await resolve(run, "second", "README.md")

    run_id, _ = finish(app, task)
    receipt = knowledge.receipt(app, run_id[:13])
    assert receipt["filesRead"] == {"total": 2, "inPacket": 1, "notInPacket": ["README.md"]}
    assert (receipt["filesChanged"]["inPacket"], receipt["fallbackSearches"]) == (0, 2)
    assert (receipt["filesParsed"], receipt["cacheHits"]) == (7, 7)
    assert receipt["bytesInjected"] == sum(r["bytesInjected"] for r in receipt["retrievals"]) > 0
    unobserved = knowledge.receipt(app, finish(app, "ask", "hungry")[0])
    assert unobserved["filesRead"] is unobserved["fallbackSearches"] is None
    with pytest.raises(AgentsamError, match="arun_nothing"):
        knowledge.receipt(app, "arun_nothing")


def test_a_run_is_spared_the_weak_matches(app, shop):
    write_files(shop, {f"shop/ledger{n}.py": f"def settle_invoice(): {n}\n" for n in range(3)})
    write_files(shop, {f"docs/{n}.md": f"An invoice, number {n}.\n" for n in range(9)})
    _, packet = finish(app, "ask", "settle an invoice")
    assert [item["path"][:11] for item in packet["evidence"]] == ["shop/ledger"] * 3
    assert len(Repository(shop).retrieve("settle an invoice").evidence) == 10
