"""MCP-Universe's `RolloutEngine`, with its pipeline dispatcher, a stdio server for each agent, and its trace log.

It runs in text mode, since token mode loads vLLM into the process. So it sends `/v1/completions` one text, with its own
ReAct instructions added, and reads JSON. Each request blocks a thread, so there is a thread for each episode.
"""

# mypy: disable-error-code="import-not-found"
import asyncio
import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from loguru import logger
from mcpuniverse.mcp.manager import MCPManager
from mcpuniverse.rl import RolloutConfig, RolloutEngine
from workload import Played, Row, race, read_workload

workload = read_workload()
if workload.server is None:
    raise SystemExit("MCP-Universe calls tools only through MCP servers. Give the workload a server.")

logging.disable(logging.INFO)
logger.remove()
logger.add(sys.stderr, level="WARNING")

config = {
    "llm_type": "vllm_local",
    "llm_config": {"model_name": workload.model, "base_url": workload.url.removesuffix("/v1"), "api_key": "none"},
    "rollout_mode": "text",
    "agent_mode": "react_train",
    "agent_config": {"instruction": workload.system},
    "formatter_type": "qwen3",
    "mcp_transport": "stdio",
    "mcp_servers": ["archive"],
    "dispatcher": {"type": "async_pipeline", "max_parallel_agents": workload.concurrency},
    "trace_log_dir": workload.out,
}
servers = MCPManager({"archive": {"stdio": {"command": workload.server[0], "args": workload.server[1:]}}})
engine = RolloutEngine(RolloutConfig.from_dict(config), servers)

with asyncio.Runner() as runner:
    runner.get_loop().set_default_executor(ThreadPoolExecutor(workload.concurrency))

    def play(rows: Sequence[Row]) -> Played:
        batch = [
            {"instruction": row.prompt, "evaluators": [{"func": "raw", "op": "=", "value": row.answer}]} for row in rows
        ]
        rewards = runner.run(engine.run(batch)).rewards
        return Played(episodes=len(rewards), rewards=sum(rewards))

    race(workload, play)
