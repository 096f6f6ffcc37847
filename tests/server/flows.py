"""Small workflows that wait in each way."""

from agentsam import AgentsamError, Retry, current_step


async def hello(run, name="you"):
    return f"hello {name}"


async def ship(run):
    decision = await run.approval("ship", "Ship it?", action={"tree": "abc"}, timeout=3600)
    return decision.by


async def ask(run):
    return await run.ask("colour", "Which colour?")


async def listen(run, key="go"):
    return await run.wait_for_event(key)


async def nap(run, seconds):
    await run.sleep("nap", seconds)


async def talk(run, before, after=0):
    """Journals `before` events, waits for "go", and journals `after` more."""

    def say(count):
        for number in range(count):
            current_step().emit("tool.started", f"line {number}")

    await run.step("before", say, before)
    await run.wait_for_event("go")
    await run.step("after", say, after)


async def family(run, children):
    for number in range(children):
        await run.spawn(f"child {number}", talk, 3, 3)


async def keep(run, name, text, media_type):
    await run.step("keep", lambda: current_step().attach(name, text.encode(), media_type))


async def fail(run):
    def refuse():
        raise AgentsamError("provider_unavailable", "Not today.")

    await run.step("call", refuse, retry=Retry(max_attempts=1))


def with_flows(app):
    for function in (hello, ship, ask, listen, nap, talk, family, keep, fail):
        app.workflow(function)
    return app
