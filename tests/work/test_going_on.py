"""A result lives on: follow-ups, a base that moves, rival attempts, more revisions, cleaning."""

import pytest

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.following import Attempt
from agentsam.contracts.proof import Proof
from agentsam.contracts.task import Task
from agentsam.testing import ScriptedModel
from agentsam.work.commit_message import task_message
from agentsam.work.following.attempts import choose
from tests.support import agentsam, agentsam_json, git, require_program, write_files
from tests.support.postgres import shared_server
from tests.support.tasks import BROKEN, FIXED, IS_FIXED, gate, shell, write

NO_VETO = f"{IS_FIXED} && ! test -e veto"


def fixed(sample, gates=(IS_FIXED,), **request):
    sample.model.write(write("calc.py", FIXED), "I turned the minus into a plus.")
    return sample.run(gates=list(gates), **request)


def commit(sample, files):
    write_files(sample.root, files)
    git(sample.root, "add", "-A")
    git(sample.root, "commit", "-q", "-m", "Meanwhile")
    return git(sample.root, "rev-parse", "HEAD").strip()


def then(sample, run_id):
    sample.id = run_id
    return sample.work()


def show(sample, receipt, path):
    return git(sample.root, "show", f"{receipt['result']['branch']}:{path}")


@pytest.mark.slow
def test_a_follow_up_inherits_gates_and_agent_and_is_applied_with_its_forerunner(sample):
    fixed(sample, approve=True)
    sample.control.approve(sample.id, by="ada", note="Keep it this short")
    first = sample.work()
    (decision,) = first["decisions"]
    said = "approved", "ada", first["result"]["tree"], "Keep it this short"
    assert (decision["kind"], decision["by"], decision["tree"], decision["note"]) == said
    sample.model.write(write("README", "Adds"), when="Write a README")
    second = sample.run(
        objective="Write a README", from_run="last", gates=["test -e README"], model=None
    )
    assert [c["status"] for c in second["criteria"] if c["type"] == "command"] == ["pass"] * 2
    for told in ("Make add add", "minus into a plus", "Keep it this short"):
        assert told in sample.prompts()[-1]
    assert second["base"] == {
        "branch": "main",
        "commit": first["result"]["commit"],
        "uncommitted": False,
        "follows": first["runId"],
    }
    assert [c["path"] for c in sample.control.apply(sample.id)["changes"]] == ["README", "calc.py"]


@pytest.mark.slow
def test_a_clean_rebase_is_proven_again_with_no_agent(sample):
    first = fixed(sample)
    tip, calls = commit(sample, {"other.txt": "x"}), len(sample.model.requests())
    again = then(sample, sample.control.rebase(sample.id))
    assert (again["stopReason"], again["base"]["commit"]) == ("accepted", tip)
    assert git(sample.root, "rev-parse", f"{again['result']['branch']}^").strip() == tip
    assert (show(sample, again, "calc.py"), again["summary"]) == (FIXED, first["summary"])
    assert len(sample.model.requests()) == calls
    assert sample.control.verify(sample.id, rerun=True)["ok"]
    commit(sample, {"calc.py": FIXED})
    with pytest.raises(AgentsamError, match="main holds this change already"):
        sample.control.rebase(sample.id)


@pytest.mark.slow
def test_a_rebase_gives_a_conflict_to_the_agent_and_refuses_markers(sample):
    fixed(sample)
    commit(sample, {"calc.py": BROKEN.replace("a - b", "a - b  # theirs")})
    resolved = FIXED.replace("a + b", "a + b  # theirs")
    sample.model.write("I see no conflict.", when="they conflict in calc.py")
    sample.model.write(write("calc.py", resolved), when="<<<<<<<", scope="/r1")
    again = then(sample, sample.control.rebase(sample.id))
    assert (again["revision"], show(sample, again, "calc.py")) == (1, resolved)


@pytest.mark.slow
def test_a_rebase_that_breaks_a_gate_is_revised(sample):
    fixed(sample, [NO_VETO])
    commit(sample, {"veto": ""})
    sample.model.write(shell("rm veto"), scope="/r1")
    again = then(sample, sample.control.rebase(sample.id))
    assert (again["stopReason"], again["revision"]) == ("accepted", 1)


@pytest.mark.parametrize("runtime", [None, "sandbox"])
@pytest.mark.slow
def test_a_follow_ups_agent_is_confined_as_the_first_was(sample, runtime):
    require_program("bwrap")
    agent = "sed -i s/-/+/ calc.py; echo >> notes"
    first = sample.run(gates=[IS_FIXED], agent_command=agent, runtime=runtime)
    assert ("with network" in first["isolation"]["agent"]) == (runtime is None)
    sample.start(objective="More", from_run="last", model=None, runtime=None)
    assert sample.control.receipt(sample.id)["work"]["isolation"] == first["isolation"]


def test_only_an_accepted_change_is_gone_on_from(sample):
    sample.run(gates=[IS_FIXED], max_revisions=0)
    with pytest.raises(AgentsamError, match="is failed, so it has no result"):
        sample.control.rebase(sample.id)


@pytest.mark.slow
def test_apply_runs_the_gates_on_a_tree_that_has_changed(sample):
    fixed(sample, [NO_VETO])
    write_files(sample.root, {"veto": ""})
    with pytest.raises(AgentsamError, match=r"Nothing was applied.*a gate fails"):
        sample.control.apply(sample.id)
    assert (sample.root / "calc.py").read_text() == BROKEN
    (sample.root / "veto").rename(sample.root / "harmless")
    assert sample.control.apply(sample.id)["checked"]
    assert (sample.root / "calc.py").read_text() == FIXED
    git(sample.root, "checkout", "calc.py")
    write_files(sample.root, {"veto": ""})
    assert sample.control.apply(sample.id, unchecked=True)["changes"]


def rivals(sample, *scripts):
    return [ScriptedModel(sample.folder / f"rival{n}").write(s) for n, s in enumerate(scripts)]


@pytest.mark.slow
def test_the_smaller_of_the_accepted_attempts_is_chosen_and_the_others_are_kept(sample):
    others = rivals(sample, write("calc.py", FIXED + "# long\n"), write("calc.py", FIXED))
    sample.model.write(write("calc.py", BROKEN + "# no\n"))
    work = sample.run(gates=[IS_FIXED], attempt_agents=others, max_revisions=0)
    attempts = sample.control.receipt(sample.id)["attempts"]
    assert [a["stopReason"] for a in attempts["all"]] == ["revision_limit", "accepted", "accepted"]
    assert attempts["chosen"] == 3
    (ending,) = sample.control.ledger.entries()
    assert (ending["runId"], ending["stopReason"]) == (sample.id, "accepted")
    assert "it changes 2 lines, and attempt 2 changes 3" in attempts["reason"]
    assert show(sample, work, "calc.py") == FIXED
    sample.control.apply(attempts["all"][1]["runId"])
    assert (sample.root / "calc.py").read_text() == FIXED + "# long\n"


def test_attempts_are_ranked_by_level_then_mutants_then_size():
    def attempt(number, level, caught, lines):
        facts = {"mutants_tried": 4, "mutants_caught": caught, "changed_lines": lines}
        return Attempt(number=number, run_id="", stop_reason="accepted", level=level, **facts)

    field = [attempt(1, "kept_green", 4, 1), attempt(2, "proven", 2, 5), attempt(3, "proven", 3, 9)]
    assert "caught 3 of 4 planted faults" in choose(field).reason
    assert "it is proven, and attempt 1 is kept green" in choose(field[:2]).reason
    assert (choose(field).chosen, choose(field[:2]).chosen) == (3, 2)


@pytest.mark.slow
def test_attempts_share_one_budget_and_ask_a_person_once(sample):
    fixed(sample, attempts=2, approve=True)
    (wait,) = sample.waits()
    assert "a + b" in sample.control.diff(wait["ownerRunId"])["patch"]
    sample.control.approve(sample.id)
    assert show(sample, sample.work(), "calc.py") == FIXED
    task = {"execution": {"budget": {"maxModelCalls": 1}}}
    sample.run(task, gates=[IS_FIXED], attempts=2)
    spent = sample.control.receipt(sample.id)
    assert (spent["error"]["code"], spent["usage"]["modelCalls"]) == ("budget_exhausted", 1)


@pytest.mark.slow
def test_a_retry_at_the_limit_goes_on_from_the_last_files(sample):
    sample.model.write(shell("echo try >> tries"))
    assert sample.run(gates=[IS_FIXED], max_revisions=1)["stopReason"] == "revision_limit"
    second = then(sample, sample.control.retry(sample.id))
    assert (second["stopReason"], second["revision"]) == ("revision_limit", 2)
    sample.model.write(write("calc.py", FIXED), when="asks: Use a plus")
    done = then(sample, sample.control.retry(sample.id, note="Use a plus", by="ada"))
    assert show(sample, done, "tries") == "try\n" * 3
    assert (done["revision"], done["maxRevisions"]) == (3, 3)
    assert [(d["kind"], d["note"]) for d in done["decisions"]][1] == (
        "more_revisions",
        "Use a plus",
    )


@pytest.mark.parametrize(
    "turn", ["I see nothing to do.", ScriptedModel.call("give_up", reason="?")]
)
def test_an_agent_that_did_nothing_or_gave_up_goes_on_with_a_note(sample, turn):
    sample.model.write(turn)
    assert sample.run(gates=[IS_FIXED], max_revisions=0)["stopReason"] == "blocked"
    sample.model.write(write("calc.py", FIXED), when="Use a plus")
    done = then(sample, sample.control.retry(sample.id, note="Use a plus"))
    assert show(sample, done, "calc.py") == FIXED


@pytest.mark.slow
def test_a_graph_that_stopped_at_an_inner_limit_runs_its_later_nodes(sample):
    checked = {"acceptance": {"criteria": [gate("check")]}, "feedback": {"maxRevisions": 0}}
    nodes = [{"id": "fix", "objective": "Fix", **checked}, {"id": "tell", "objective": "Tell"}]
    task = {"commands": {"check": IS_FIXED}, "execution": {"strategy": "sequence", "nodes": nodes}}
    sample.model.write(write("calc.py", BROKEN + "#\n"), scope="fix")
    sample.model.write(write("README", "Adds"), scope="tell")
    assert sample.run(task)["stopReason"] == "revision_limit"
    sample.model.write(write("calc.py", FIXED), scope="fix/r1")
    assert show(sample, then(sample, sample.control.retry(sample.id)), "README") == "Adds"


LINES = "".join(f"{number}\n" for number in range(1, 10))


@pytest.mark.parametrize(("answer", "fifth"), [("a", "A"), ("2", "B"), ("agent", "AB")])
def test_a_conflict_is_decided_alone_and_the_rest_of_both_sides_stays(make_sample, answer, fifth):
    sample = make_sample({"list": LINES})
    sample.model.write(shell("sed -i 's/5/A/; s/1/a/' list; touch a"), scope="a/")
    sample.model.write(shell("sed -i 's/5/B/; s/9/b/' list; touch b"), scope="b/")
    sample.model.write(shell("sed -i '/^[<=>B]/d; s/A/AB/' list"), scope="resolve")
    nodes = [{"id": name, "objective": "Edit", "inputs": []} for name in "ab"]
    task = {"execution": {"strategy": "fanout", "nodes": nodes}}
    assert sample.run(task, gates=["test -e a -a -e b"])["stopReason"] == "needs_human"
    then(sample, sample.control.retry(sample.id))
    sample.control.answer(sample.id, answer, by="ada")
    done = sample.work()
    assert show(sample, done, "list") == f"a\n2\n3\n4\n{fifth}\n6\n7\n8\nb\n"
    assert [(d["kind"], d["by"]) for d in done["decisions"]] == [("conflict", "ada")]


def test_a_sides_number_wins_over_a_node_of_that_name(make_sample):
    sample = make_sample({"list": LINES})
    sample.model.write(shell("sed -i s/5/A/ list"), when="Write an A")
    sample.model.write(shell("sed -i s/5/B/ list"), when="Write a B")
    objectives = {"0": "Write an A", "1": "Write a B"}
    nodes = [{"id": id, "objective": text, "inputs": []} for id, text in objectives.items()]
    execution = {"strategy": "fanout", "nodes": nodes, "conflictPolicy": "request_review"}
    sample.run({"execution": execution}, gates=["grep -q '[AB]' list"])
    sample.control.answer(sample.id, 1)
    assert show(sample, sample.work(), "list") == LINES.replace("5", "A")


@pytest.mark.slow
def test_clean_removes_what_is_merged_or_abandoned_and_nothing_else(sample):
    merged = fixed(sample)
    sample.model.write(write("calc.py", FIXED), write("extra", ""), when="Other")
    unmerged = sample.run(objective="Other", gates=[IS_FIXED])
    failed = sample.run(gates=["false"], max_revisions=0)
    commit(sample, {"calc.py": FIXED})
    assert [item["runId"] for item in sample.control.clean()] == [merged["runId"]]
    assert merged["result"]["branch"] in git(sample.root, "branch")
    sample.clock.advance("15d")
    gone = sample.control.clean(dry_run=False)
    assert [item["runId"] for item in gone] == [failed["runId"], merged["runId"]]
    assert git(sample.root, "branch", "--list", "agentsam/*").split() == [
        unmerged["result"]["branch"]
    ]
    assert sample.control.clean() == []
    assert sample.control.receipt(merged["runId"])["work"] == merged
    for use in (sample.control.diff, sample.control.retry):
        with pytest.raises(AgentsamError, match="have been removed"):
            use(failed["runId"])
    git(sample.root, "checkout", "-q", unmerged["result"]["branch"])
    assert sample.control.clean([unmerged["runId"]])[0]["branches"] == []


@pytest.mark.slow
def test_it_all_works_on_postgresql(make_sample, monkeypatch):
    monkeypatch.setenv("AGENTSAM_DATABASE_URL", shared_server().new_database())
    sample = make_sample()
    sample.model.write(write("calc.py", BROKEN + "#\n"))
    sample.model.write(write("calc.py", FIXED), when="Use a plus")
    sample.run(gates=[IS_FIXED], attempts=2, max_revisions=0)
    assert [run["id"] for run in sample.control.runs(needs_person=True)] == [sample.id]
    then(sample, sample.control.retry("last", note="Use a plus"))
    commit(sample, {"other": ""})
    assert show(sample, then(sample, sample.control.rebase("last")), "other") == ""
    commit(sample, {"another": ""})
    assert sample.control.apply("last")["checked"]
    commit(sample, {})
    assert len(sample.control.clean(dry_run=False)) == 2


def test_a_commit_message_reads_like_a_persons():
    task = Task(objective="Make median right. It fails for an even count.")
    summary = "I averaged the two middle values, " * 3 + "which closes #4.\nSigned-off-by: Ada"
    proof = Proof(level="proven", sentence="Proven: test_even fails without this change.")
    assert task_message(task, summary, proof, "r1").split("\n\n") == [
        "Make median right",
        "It fails for an even count.",
        "I averaged the two middle values, I averaged the two middle values, I\n"
        "averaged the two middle values, which closes issue #4.",
        proof.sentence,
        "Agentsam-Run: r1",
    ]
    long = Task(objective="word " * 30)
    subject, body, _ = task_message(long, "Done.", None, "r1").split("\n\n")
    assert (subject, body.split()) == ("word " * 13 + "word...", ["word"] * 30)


@pytest.mark.slow
def test_each_stop_prints_the_command_that_goes_on(sample):
    def run(*arguments, status=0):
        return agentsam("run", *arguments, cwd=sample.root, status=status).stdout

    agent = "if grep -q 'a plus'; then sed -i s/-/+/ calc.py; else echo >> calc.py; fi"
    flags = "--gate", IS_FIXED, "--agent-command", agent, "--runtime", "local", "--approve"
    stopped = run("start", "Mend the sum", *flags, "--max-revisions", "0", status=1)
    assert "--note 'What to do'" in stopped
    run("retry", "last", "--note", "Use a plus", status=3)
    (waiting,) = agentsam_json("run", "list", "SUM", "--needs-person", cwd=sample.root)
    assert "There are no" in run("list", "product")
    run("approve", waiting["id"], "--detach")
    done = run("resume", "last")
    for said in ("more revisions granted", "main at", "agentsam run pr"):
        assert said in done
    commit(sample, {"other": ""})
    run("rebase", "last", status=3)
    assert "Nothing was removed" in run("clean", waiting["id"])
    assert "Removed." in run("clean", waiting["id"], "--yes")
