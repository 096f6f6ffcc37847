"""A server built on the official SDK. Run as a program, it speaks over standard input."""

import asyncio
import os

from mcp.server.mcpserver import MCPServer


def make_server():
    server, notes = MCPServer("notes", log_level="CRITICAL"), []

    @server.tool()
    def add(text: str) -> str:
        """Add a note."""
        notes.append(text)
        return f"{len(notes)} notes"

    @server.tool(name="about.me")
    def about() -> str:
        return f"{os.getpid()} {os.environ.get('NAMED')} {os.environ.get('UNNAMED')}"

    @server.tool()
    def broken() -> str:
        raise ValueError

    @server.tool()
    async def hang() -> str:
        await asyncio.Event().wait()

    @server.tool()
    def die() -> str:
        os._exit(1)

    return server


if __name__ == "__main__":
    print("a banner that is not JSON", flush=True)
    make_server().run()
