"""Inspect's `eval`, with its `.eval` log, and a server for each sample through `mcp_connection`.

`max_connections` and `max_samples` are the race's concurrency. The display, live scores, live logging, the log of raw
requests and the control server are off. The `http_client` is the one on aiohttp, which OpenAI advises for concurrency.
"""

# mypy: allow-untyped-decorators, disable-error-code="import-not-found"
import os
from collections.abc import Sequence

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, get_model
from inspect_ai.scorer import match
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolDef, mcp_connection, mcp_server_stdio
from openai import DefaultAioHttpClient
from workload import Played, Row, race, read_workload

workload = read_workload()
# Its trace files would otherwise go to the home folder.
os.environ["XDG_DATA_HOME"] = workload.out


async def follow(value: int) -> str:
    return workload.tool.follow(value)


@solver
def with_function() -> Solver:
    tool = ToolDef(follow, workload.tool.name, workload.tool.description, {"value": "The record's number."}).as_tool()

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        state.tools = [tool]
        return await generate(state)

    return solve


@solver
def with_server(command: list[str]) -> Solver:
    server = mcp_server_stdio(name="archive", command=command[0], args=command[1:])

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        async with mcp_connection(server):
            state.tools = await server.tools()
            return await generate(state)

    return solve


def sample(row: Row) -> Sample:
    return Sample([ChatMessageSystem(content=workload.system), ChatMessageUser(content=row.prompt)], target=row.answer)


def play(rows: Sequence[Row]) -> Played:
    task = Task(
        dataset=[sample(row) for row in rows],
        solver=with_server(workload.server) if workload.server else with_function(),
        scorer=match("exact"),
    )
    # Each `eval` has an event loop of its own, and aiohttp's connections cannot move to another.
    model = get_model(
        f"openai-api/race/{workload.model}",
        base_url=workload.url,
        api_key="none",
        memoize=False,
        stream=False,
        http_client=DefaultAioHttpClient(),
    )
    [log] = eval(
        task,
        model=model,
        max_connections=workload.concurrency,
        max_samples=workload.concurrency,
        display="none",
        score_display=False,
        log_dir=workload.out,
        log_realtime=False,
        log_model_api=False,
        log_header_only=True,
        ctl_server=False,
    )
    if log.status != "success":
        raise RuntimeError(f"The evaluation failed: {log.error}")
    episodes = log.results.completed_samples
    return Played(episodes=episodes, rewards=episodes * log.results.scores[0].metrics["accuracy"].value)


race(workload, play)
