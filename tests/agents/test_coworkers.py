from agentsam import AgentsamError, Budget
from tests.agents.sample import FIX, FIXED, call, heard


def spawn(name, **options):
    return call("spawn", name=name, task=f"Be {name}.", **options)


def test_co_workers_run_as_children_and_their_edits_are_merged(sample, model):
    model.write(FIX, "I fixed it.", when="Be fixer.", cost=1)
    model.write(call("write_file", path="notes.md", content="hi\n"), when="Be writer.", cost=1)
    own = call("write_file", path="own.txt", content="mine\n")
    script = model.write([spawn("fixer"), spawn("writer")], own, call("join"), when="Fix add.")
    sample.start(script)
    sample.app.work(until_idle=True, concurrency=1)
    result = sample.result()
    files = [sample.file(result, path) for path in ("calc.py", "notes.md", "own.txt")]
    assert files == [FIXED, "hi\n", "mine\n"]
    assert "fixer reports: I fixed it.\nMerged into your files: calc.py" in heard(model)[-1]
    assert len(sample.app.tree(sample.id)) == 3 and sample.app.get(sample.id).usage.cost_usd == 4


def test_a_conflict_and_a_failure_are_reported_not_merged(sample, model):
    model.write(call("edit_file", path="calc.py", old="a - b", new="b + a"), when="Be rival.")
    model.write(AgentsamError("provider_request_invalid", "No."), when="Be broken.")
    turns = [spawn("rival"), spawn("broken")], FIX, call("join", names=["rivel"]), call("join")
    assert sample.file(sample.run(model.write(*turns, when="Fix add."))) == FIXED
    *_, misnamed, joined = heard(model)
    assert "Did you mean 'rival'" in misnamed
    assert "conflict with your files: calc.py" in joined and "+    return b + a" in joined
    assert "broken is failed" in joined


def test_an_agent_that_stops_early_still_gets_its_co_workers_work(sample, model):
    model.write(FIX, when="Be fixer.")
    script = model.write(spawn("fixer"), "Too soon.", "Now.", when="Fix add.")
    result = sample.run(script)
    assert (result.text, sample.file(result)) == ("Now.", FIXED)
    sample.configure("[agent]\nmax_turns = 1\ntools = ['spawn', 'edit_file']")
    result = sample.run(script)
    assert result.failure and sample.file(result) == FIXED


def test_a_successor_gets_the_files_and_notes_but_not_the_conversation(sample, model):
    secret_thought = call("search", pattern="only-the-first-saw-this")
    model.write(FIX, secret_thought, call("handoff", notes="Only docs remain."), "Never said.")
    script = model.write(call("read_file", path="calc.py"), "Finished.", when="Only docs remain.")
    result = sample.run(script)
    assert (result.text, sample.file(result)) == ("Finished.", FIXED)
    last = model.requests()[-1]
    assert FIXED in heard(model)[0] and "Fix add." in last["user"] and "first-saw" not in str(last)
    assert sample.app.tree(sample.id)[1].relationship == "handoff"


def test_scenario_21_spawning_ends_at_the_roots_budget_and_with_its_cancel(sample, model):
    sample.configure("[agent]\nmax_depth = 9")
    script = model.write([spawn(f"w{n}") for n in range(5)], call("wait", event="never"), cost=1)
    sample.start(script, budget=Budget(max_child_runs=10))
    assert sample.work().usage.cost_usd == 22
    assert len(sample.app.tree(sample.id)) == 11
    assert "Do the work yourself" in str(model.requests())
    sample.app.cancel(sample.id)
    assert {run.status for run in sample.app.tree(sample.id)} == {"cancelled"}


def test_with_no_budget_the_depth_ends_the_spawning(sample, model):
    sample.run(model.write(spawn("more"), call("join")))
    assert len(sample.app.tree(sample.id)) == 3
