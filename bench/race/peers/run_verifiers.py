"""verifiers, served as a trainer has it: a pool of workers (`serve_env`), with every episode appended to traces.jsonl.

Its own harnesses start a Python process for each episode, and reach tools over HTTP. `Harness.launch` allows a loop in
process instead, which `InProcess` is. The runtime is `subprocess`, its lightest, so no tunnel or sandbox is used.
Fewer episodes share an interception server than by default (`multiplex`), and the event loop is uvloop.
"""

# mypy: allow-subclassing-any, allow-untyped-decorators, disable-error-code="import-not-found"
import asyncio
import json
import multiprocessing
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path

import aiohttp
import uvloop
import verifiers.v1 as vf
from mcp import ClientSession, StdioServerParameters, stdio_client
from verifiers.v1.cli.output import save_config
from verifiers.v1.configs.cli.eval import EvalConfig
from verifiers.v1.serve import EnvClient, env_config_data, serve_env
from verifiers.v1.utils.trace_store import append_episode
from workload import Played, Row, race, read_workload

# Each worker runs this module up to `main`, and finds the taskset and its harness here.
__all__ = ["Chain", "InProcess"]
workload = read_workload()
uvloop.install()

# The warm-up has two rows, so it would not wait for a third worker to start.
WORKERS = 2

Call = Callable[[str, dict[str, int]], Awaitable[str]]


def function(name: str, description: str, parameters: object) -> object:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


@asynccontextmanager
async def open_function() -> AsyncIterator[tuple[list[object], Call]]:
    async def call(name: str, arguments: dict[str, int]) -> str:
        return workload.tool.follow(**arguments)

    parameters = {"type": "object", "properties": {"value": {"type": "integer"}}, "required": ["value"]}
    yield [function(workload.tool.name, workload.tool.description, parameters)], call


@asynccontextmanager
async def open_server(command: list[str]) -> AsyncIterator[tuple[list[object], Call]]:
    server = StdioServerParameters(command=command[0], args=command[1:])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:

        async def call(name: str, arguments: dict[str, int]) -> str:
            return str((await session.call_tool(name, arguments)).content[0].text)

        await session.initialize()
        listed = await session.list_tools()
        yield [function(tool.name, tool.description, tool.input_schema) for tool in listed.tools], call


@cache
def http() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)


class InProcess(vf.Harness[vf.HarnessConfig]):
    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        system, prompt = self.resolve_text_prompt(data)
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        url, headers = f"{endpoint}/chat/completions", {"Authorization": f"Bearer {secret}"}
        async with open_server(workload.server) if workload.server else open_function() as (tools, call):
            while True:
                request = {"model": ctx.model, "messages": messages, "tools": tools}
                async with http().post(url, json=request, headers=headers) as response:
                    reply = (await response.json())["choices"][0]["message"]
                if not reply.get("tool_calls"):
                    return vf.ProgramResult(exit_code=0, stdout="", stderr="")
                messages.append(reply)
                for each in reply["tool_calls"]:
                    result = await call(each["function"]["name"], json.loads(each["function"]["arguments"]))
                    messages.append({"role": "tool", "tool_call_id": each["id"], "content": result})


class Link(vf.TaskData):
    answer: str


class Follow(vf.Task[Link]):
    @vf.reward
    async def exact(self, trace: vf.Trace) -> float:
        return float(trace.last_reply.strip() == self.data.answer)


class Chain(vf.Taskset[Follow, vf.TasksetConfig]):
    def load(self) -> list[Follow]:
        return [Follow(link(index, row), self.config.task) for index, row in enumerate(workload.rows)]


def link(index: int, row: Row) -> Link:
    return Link(idx=index, system_prompt=workload.system, prompt=row.prompt, answer=row.answer)


@contextmanager
def served(env: vf.EnvConfig) -> Iterator[str]:
    spawn = multiprocessing.get_context("spawn")
    addresses = spawn.Queue()
    # The pool ends when this pipe closes, as it does if this process is killed.
    watched, held = spawn.Pipe()
    settings = {
        "config_data": env_config_data(env),
        "max_workers": WORKERS,
        "elastic": False,
        "address": "tcp://127.0.0.1:0",
        "address_queue": addresses,
        "death_pipe": watched,
    }
    pool = spawn.Process(target=serve_env, kwargs=settings)
    pool.start()
    try:
        yield addresses.get()
    finally:
        held.close()
        pool.join()


async def play(client: EnvClient, config: EvalConfig, rows: Sequence[Row]) -> Played:
    slots, writing = asyncio.Semaphore(workload.concurrency), asyncio.Lock()

    async def reward_of(index: int, row: Row) -> float:
        async with slots:
            task = link(index, row).model_dump(mode="json")
            episode = await client.run(config.client, config.model, config.sampling, task)
        await append_episode(Path(workload.out), episode, writing)
        if not episode.ok:
            raise RuntimeError(f"An episode failed: {episode.errors} {[trace.errors for trace in episode.traces]}")
        return float(episode.traces[0].reward)

    rewards = await asyncio.gather(*(reward_of(index, row) for index, row in enumerate(rows)))
    return Played(episodes=len(rewards), rewards=sum(rewards))


def main() -> None:
    config = EvalConfig.model_validate(
        {
            "env": {
                "taskset": {"id": "__main__"},
                "agent": {"runtime": {"type": "subprocess"}},
                "interception": {"type": "elastic", "multiplex": 8},
            },
            "model": workload.model,
            "client": {
                "type": "eval",
                "base_url": workload.url,
                # With the default name, it reads the Prime CLI's settings.
                "api_key_var": "RACE_NEEDS_NO_KEY",
                # A busy event loop must not fail a request, as none is retried.
                "timeout": {"connect": None},
            },
            "push": False,
        }
    )
    save_config(config, Path(workload.out))
    with served(config.env) as address, asyncio.Runner() as runner:
        client = EnvClient(address)
        race(workload, lambda rows: runner.run(play(client, config, rows)))
        runner.run(client.close())


if __name__ == "__main__":
    main()
