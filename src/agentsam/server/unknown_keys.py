"""A key that a route does not know is refused, since the caller meant something by it."""

from typing import Any

from fastapi import Request

from agentsam.contracts.authored import dotted, refuse_unknown_keys, unknown_key
from agentsam.contracts.errors import invalid


async def check_query(request: Request) -> None:
    if "caller" not in request.scope:  # a webhook's sender or a load balancer has its own ways
        return
    route: Any = request.scope["route"]
    parameters = [parameter.alias for parameter in route.dependant.query_params]
    if unknown := [key for key in request.query_params if key not in parameters]:
        raise invalid(f"The query: {unknown_key(unknown[0], parameters)}")


async def check_body(request: Request) -> None:
    """At every depth. FastAPI then checks the values."""
    if request.method != "POST":
        return
    route: Any = request.scope["route"]
    body = await request.json()
    if kind := route.endpoint.__annotations__.get("body"):
        refuse_unknown_keys(kind, body, lambda at: dotted(at[:-1]) or "The body")
    elif body:
        raise invalid(f"The body: {unknown_key(next(iter(body)), ())}")
