"""One module for each protocol, named after it, with `async def drive(session) -> AgentResult`."""
