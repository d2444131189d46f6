"""The Python program of a scenario, and the twin of program.mjs.

Usage: program.py LIST [asyncio] [no-keep-alive]

Each line of LIST, a file or a named pipe, is a workspace that has a scenario.json. With `asyncio`
it uses the SDK's async classes. Otherwise each of the SDK's blocking calls gets a thread.
"""

import asyncio
import dataclasses
import json
import os
import sys
import threading
import time
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import cursor_sdk as sdk
import httpx

Json = dict[str, Any]

KEY = os.environ["CURSOR_API_KEY"]
USES_ASYNCIO = "asyncio" in sys.argv[2:]
TICK = 0.2
OUTLIVES_ITS_BRIDGE_BY = 5.0

kept_runs: list[Any] = []
"""httpcore can deadlock if the garbage collector frees a run whose stream is still open."""


def in_thread(function: Callable[..., Any], *given: Any, **named: Any) -> "asyncio.Future[Any]":
    """Unlike those of `asyncio.to_thread`, its thread does not keep the program from exiting."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*given, **named))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(future)


async def call(method: Callable[..., Any], *given: Any, **named: Any) -> Any:
    return await (method(*given, **named) if USES_ASYNCIO else in_thread(method, *given, **named))


async def messages(run: Any) -> AsyncIterator[Any]:
    stream = run.messages()
    while message := await call(anext if USES_ASYNCIO else next, stream, None):
        yield message


def note(cwd: Path, event: str, **fields: Any) -> None:
    def plain(value: Any) -> Any:
        return dict(value) if isinstance(value, Mapping) else vars(value)

    line = json.dumps({"event": event, "at": time.time(), **fields}, default=plain)
    with open(cwd / "journal.jsonl", "ab", buffering=0) as journal:
        journal.write(f"{line}\n".encode())


def tools(cwd: Path) -> dict[str, sdk.CustomTool]:
    def work(arguments: Mapping[str, Any], _: object) -> str:
        effect, by = arguments["effect"], uuid.uuid4().hex
        for _ in range(int(effect.rpartition("-")[2])):
            note(cwd, "tick", effect=effect, by=by)
            time.sleep(TICK)
        return f"Done with {KEY}"

    async def work_async(arguments: Mapping[str, Any], context: object) -> Any:
        return await in_thread(work, arguments, context)

    return {"work": sdk.CustomTool(work_async if USES_ASYNCIO else work, "Has a side effect.")}


def outcome(result: sdk.RunResult) -> Json:
    return {
        "status": result.status,
        "result": result.result,
        "tokens": result.usage.input_tokens if result.usage else 0,
        "model": result.model and result.model.id,
        "error": result.error_message,
    }


@dataclasses.dataclass
class Sending:
    cwd: Path
    client: Any
    agent: Any
    job: Json
    run: Any = None
    has_ended: bool = False
    has_closed: bool = False
    closing: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)

    @property
    def where(self) -> Json:
        return {"runtime": "local", "cwd": str(self.cwd)}

    def note(self, event: str, **fields: Any) -> None:
        note(self.cwd, event, job=self.job["name"], **fields)

    async def perform(self) -> str:
        """Returns the job's status."""
        self.note("sending", agent=self.agent.agent_id)
        try:
            self.run = await call(self.agent.send, *self.request())
            kept_runs.append(self.run)
            self.note("sent", run=self.run.id)
            looked_up = await self.look_up() if self.job.get("lookup") else None
        except sdk.CursorSDKError as error:
            self.note("raised", error=str(error))
            return "raised"
        following = asyncio.create_task(self.follow(looked_up))
        if await self.give_up() == "leave":
            following.cancel()
            return "left"
        return await following

    def request(self) -> tuple[Any, Any]:
        job = self.job
        images = [sdk.SDKImage.from_data("iVBORw0KGgo=", "image/png")] * job.get("has_image", 0)
        message: Json = {"text": f"JOB {job['name']} with {KEY}", "images": images}
        options: Json = {name: job[name] for name in ("mode", "model") if job.get(name)}
        if job.get("callbacks"):
            options["on_step"] = lambda step: self.note("step", seen=step)
            options["on_delta"] = lambda update: self.note("delta", seen=update)
        if job.get("options") == "class" or job.get("callbacks"):
            return sdk.UserMessage(**message), sdk.SendOptions(**options)
        return message, options

    async def listed(self) -> list[Any]:
        return list((await call(self.client.list_runs, self.agent.agent_id, self.where)).items)

    async def look_up(self) -> Any:
        if self.job["lookup"] == "list":
            return next(each for each in await self.listed() if each.id == self.run.id)
        return await call(self.client.get_run, self.run.id, self.where)

    async def follow(self, looked_up: Any) -> str:
        try:
            await self.read()
            result = await call(self.run.wait)
            self.note("ended", **outcome(result))
            self.has_ended = True
            if looked_up:
                # A close that is under way would make the bridge forget a new lookup.
                async with self.closing:
                    await self.look_back(looked_up)
            return str(result.status)
        except sdk.CursorSDKError as error:
            self.note("raised", error=str(error))
            return "raised"
        finally:
            self.has_ended = True

    async def look_back(self, early: Any) -> None:
        async def outcome_of(run: Any) -> Json:
            try:
                return outcome(await call(run.wait))
            except sdk.CursorSDKError as error:
                return {"raised": str(error)}

        # The bridge forgets the runs of an agent that is closed, until they are looked up again.
        if not self.has_closed:
            self.note("early_lookup", **await outcome_of(early))
        runs = await self.listed()
        self.note("listed", tokens=[run.usage.input_tokens if run.usage else 0 for run in runs])
        late = await call(self.client.get_run, self.run.id, self.where)
        self.note("late_lookup", **await outcome_of(late))

    async def read(self) -> None:
        if self.job["reads"] == "none":
            return
        count = 0
        async for message in messages(self.run):
            self.note("message", seen=message)
            if self.job["reads"] == "part" and (count := count + 1) == 2:
                return

    async def is_cued(self, what: str, seconds: float) -> bool:
        """Waits for the model's cue, and that much more. Returns whether the job is still on."""
        while not self.has_ended and not (self.cwd / f"{self.job['name']}.{what}").exists():
            await asyncio.sleep(0.05)
        end = time.time() + seconds
        while not self.has_ended and time.time() < end:
            await asyncio.sleep(0.05)
        return not self.has_ended

    async def give_up(self) -> str | None:
        """Returns how, if it did."""
        if not (plan := self.job.get("gives_up")):
            return None
        how, cue = str(plan["how"]), "fault" if plan["step"] is None else "give_up"
        if not await self.is_cued(cue, plan["deadline"] or 0):
            return None
        self.note("giving_up", how=how)
        self.has_closed = not how.startswith("cancel")
        try:
            if self.has_closed:
                async with self.closing:
                    await call(self.agent.close)
            elif how == "cancel by id":
                await call(self.client.cancel_run, self.run.id, agent_id=self.agent.agent_id)
            elif how == "cancel a lookup":
                await call((await call(self.client.get_run, self.run.id, self.where)).cancel)
            else:
                await call(self.run.cancel)
            self.note("gave_up", how=how)
        except sdk.CursorSDKError as error:
            self.note("gave_up", how=how, error=str(error))
        return how


async def run_agent(cwd: Path, client: Any, plan: Json) -> None:
    options = sdk.AgentOptions(
        name=plan["name"],
        api_key=KEY,
        model="composer-2.5",
        mode=plan["mode"],
        tools=["read", "edit", "shell", "mcp"] if plan["has_few_tools"] else None,
        local=sdk.LocalAgentOptions(
            cwd=cwd,
            custom_tools=tools(cwd) if plan["has_tools"] else None,
            setting_sources=["project"] if plan["has_hook"] else None,
        ),
    )
    agent: Any = None

    async def take(job: Json) -> str:
        nonlocal agent
        if agent and plan["is_resumed"]:
            await call(agent.close)
            agent = await call(client.resume_agent, agent.agent_id, options)
        sending = Sending(cwd, client, agent or await call(client.create_agent, options), job)
        status = await sending.perform()
        agent = None if sending.has_closed else sending.agent
        return status

    try:
        for job in plan["jobs"]:
            if await take(job) != "finished" and job["retries"]:
                await take({"name": f"{job['name']}again", "reads": "all"})
        if agent:
            await call(agent.close)
    except sdk.CursorSDKError as error:
        note(cwd, "no_agent", name=plan["name"], error=str(error))


async def run_scenario(cwd: Path, client: Any) -> None:
    agents = json.loads((cwd / "scenario.json").read_text())["agents"]
    await asyncio.gather(*(run_agent(cwd, client, plan) for plan in agents))
    # As a server would. A daemon takes a program that exits just after its bridge for crashed.
    if "Bridge request failed" in (cwd / "journal.jsonl").read_text():
        await asyncio.sleep(OUTLIVES_ITS_BRIDGE_BY)
    note(cwd, "done")


def http_client() -> Any:
    """A bridge that was stopped closes idle connections as it wakes, even one with a new call."""
    if "no-keep-alive" not in sys.argv[2:]:
        return None
    kind = sdk.DefaultAsyncHttpxClient if USES_ASYNCIO else sdk.DefaultHttpxClient
    return kind(limits=httpx.Limits(max_keepalive_connections=0))


async def main() -> None:
    launch = (sdk.AsyncClient if USES_ASYNCIO else sdk.Client).launch_bridge
    client = await call(launch, http_client=http_client())
    with open(sys.argv[1]) as workspaces:
        async with asyncio.TaskGroup() as running:
            while line := await in_thread(workspaces.readline):
                running.create_task(run_scenario(Path(line.rstrip("\n")), client))
    # The SDK raises this if its bridge exits just as it stops waiting for that.
    with suppress(ProcessLookupError):
        await call(client.aclose if USES_ASYNCIO else client.close)


if __name__ == "__main__":
    asyncio.run(main())
