"""A returns desk. Each case is a run of return.plan, and any worker can serve any request about it."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from operations import Cents, book_pickup, cancel_pickup, refund, tell_customer
from pydantic import BaseModel

import pacc

PLAN = Path(__file__).with_name("return.plan")
REPLY_WITHIN = os.environ.get("REPLY_WITHIN", "3d")

tools = [book_pickup, cancel_pickup, tell_customer]
if "TEMPORAL_ADDRESS" in os.environ:
    runner = pacc.Runner(tools=[*tools, refund], engine=pacc.Temporal())
else:
    # A shared journal can also keep two cases from paying for one order.
    runner = pacc.Runner(tools=[*tools, refund.with_options(once=True)], journal="out/service/runs.db")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with runner:
        yield


app = FastAPI(title="Returns desk", lifespan=lifespan)


@app.exception_handler(pacc.UsageError)
async def refuse(request: Request, error: pacc.UsageError) -> JSONResponse:
    """Such as a second decision, or a reply to a case that has ended."""
    return JSONResponse({"detail": str(error)}, status_code=409)


# Who is asking


@dataclass
class Identity:
    """The headers that your login proxy sets. A tenant has no dot, since one follows it in a case's id."""

    tenant: Annotated[str, Header(alias="X-Tenant", pattern=r"^[a-z0-9-]+$")]
    user: Annotated[str, Header(alias="X-User", min_length=1)]


Caller = Annotated[Identity, Depends()]
Delivery = Annotated[str, Header(alias="X-Delivery", pattern=r"^[A-Za-z0-9_-]{1,64}$")]


async def find_case(case_id: str, caller: Caller) -> pacc.RunHandle:
    """Another tenant's case looks like one that does not exist."""
    try:
        case = await runner.get(case_id)
        if (await case.summary()).scope == caller.tenant:
            return case
    except pacc.RunNotFound:
        pass
    raise HTTPException(404, "There is no such case.")


Case = Annotated[pacc.RunHandle, Depends(find_case)]


# Webhooks. Each may be delivered twice, with the same X-Delivery.


class Return(BaseModel):
    order: str
    cents: Cents


class Reply(BaseModel):
    accepts: bool


@app.post("/cases", status_code=202)
async def open_case(wanted: Return, delivery: Delivery, caller: Caller) -> dict[str, Any]:
    case = await runner.start(
        PLAN,
        inputs={"order": wanted.order, "cents": wanted.cents, "reply_within": REPLY_WITHIN},
        run_id=f"{caller.tenant}.{delivery}",
        scope=caller.tenant,
        values={"tenant": caller.tenant, "user": caller.user},
    )
    return {"case": case.run_id, "is_new": case.is_new}


@app.post("/cases/{case_id}/reply", status_code=202)
async def take_reply(case: Case, reply: Reply, delivery: Delivery) -> dict[str, Any]:
    return {"is_new": await runner.signal(case.run_id, "customer", reply.model_dump(), id=delivery)}


# The staff's side


class Decision(BaseModel):
    """`call` names the question that the person saw, so that a second click cannot answer the next one."""

    call: str
    note: str | None = None


class Approval(Decision):
    cents: Cents | None = None


@app.get("/cases")
async def list_cases(caller: Caller) -> dict[str, str]:
    return {run.run_id: run.status for run in await runner.runs(scope=caller.tenant)}


@app.get("/cases/{case_id}")
async def show_case(case: Case) -> dict[str, Any]:
    result = await case.settled()
    return {
        "status": result.status,
        "waiting": [question.to_dict() for question in result.waiting],
        "paid": result.output,
        "errors": [error.message for error in result.errors],
    }


@app.get("/cases/{case_id}/events")
async def follow_case(case: Case, last_event_id: Annotated[int, Header(ge=0)] = 0) -> StreamingResponse:
    """Server-sent events. A browser that loses its worker goes on at another, from where it was."""
    events = case.events(after=last_event_id)
    lines = (f"id: {event.position}\ndata: {type(event).__name__}\n\n" async for event in events)
    return StreamingResponse(lines, media_type="text/event-stream")


@app.post("/cases/{case_id}/approve", status_code=204)
async def approve(case: Case, approval: Approval, caller: Caller) -> None:
    edit = None if approval.cents is None else {"cents": approval.cents}
    await runner.approve(case.run_id, approval.call, args=edit, by=caller.user, note=approval.note)


@app.post("/cases/{case_id}/deny", status_code=204)
async def deny(case: Case, decision: Decision, caller: Caller) -> None:
    await runner.deny(case.run_id, decision.call, by=caller.user, note=decision.note)


@app.post("/cases/{case_id}/cancel", status_code=204)
async def cancel(case: Case) -> None:
    await runner.cancel(case.run_id, undo=True)
