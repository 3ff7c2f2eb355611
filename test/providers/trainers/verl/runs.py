"""Runs veRL on one Ray node that knows nothing of Tiltyard, once for each command line, and says what it saw."""

import asyncio
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import ray
import torch
import transfer_queue as tq
from engine import Engine, Failing
from settings import configure
from trainer import at_inputs, fetch, make_trainer, nested, rows_of, store
from transformers import AutoModelForCausalLM, AutoTokenizer
from verl import DataProto
from verl.experimental.agent_loop import AgentLoopWorker
from verl.trainer.main_ppo import run_ppo
from verl.trainer.ppo.metric_utils import compute_data_metrics, process_validation_metrics
from verl.trainer.ppo.ray_trainer import compute_advantage
from verl.trainer.ppo.utils import create_rl_dataset
from verl.trainer.ppo.v1 import AgentLoopManagerTQ
from verl.trainer.ppo.v1.trainer_base import PPOTrainer
from verl.utils import tensordict_utils
from verl.utils.config import omega_conf_to_dataclass
from verl.utils.dataset.rl_dataset import collate_fn
from verl.workers.rollout.llm_server import FullyAsyncLLMServerClient, LLMServerClient
from verl.workers.rollout.router import get_router_handle
from verl.workers.utils.losses import ppo_loss

given = json.load(sys.stdin)
bare = {
    key: value for key, value in os.environ.items() if key not in ("TILTYARD_URL", "PYTHONPATH", "RAY_RUNTIME_ENV_HOOK")
}
command = [sys.executable, Path(__file__).with_name("node.py"), given["scratch"]]
node = subprocess.Popen(command, env=bare, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

configs = {name: configure(words) for name, words in given["runs"].items()}
model = configs["real"].actor_rollout_ref.model.path
tokenizer = AutoTokenizer.from_pretrained(model)

# veRL joins the cluster in its own way. Its task runner's work is then done in this process.
os.environ["RAY_ADDRESS"] = node.stdout.readline().strip()
# With no address Ray would start a node of its own, with the server that node.py keeps off.
assert os.environ["RAY_ADDRESS"].startswith("127.0.0.1:"), "the Ray node did not start"
runner = SimpleNamespace(run=SimpleNamespace(remote=lambda _: ray.put(None)))
run_ppo(configs["real"], SimpleNamespace(remote=lambda: runner))
engine = ray.remote(Engine).remote(model)
balancer = get_router_handle({"engine": engine})
tq.init(configs["real"].transfer_queue)


def client_for(config, base):
    client = type("Client", (Failing, base), {})(config, balancer)
    client.tokenizer = tokenizer
    return client


managers = {
    mode: AgentLoopManagerTQ.create(config=configs[name], llm_client=client_for(configs[name], base))
    for mode, name, base in [("sync", "real", LLMServerClient), ("separate_async", "stale", FullyAsyncLLMServerClient)]
}


def fit(name, mode, on_update=lambda batch: None, on_poll=lambda buffer: None):
    ray.get(engine.begin.remote(mode))
    trainer = make_trainer(configs[name], engine, on_update)
    wait = trainer.replay_buffer._wait_for_next_poll
    trainer.replay_buffer._wait_for_next_poll = lambda *args: on_poll(trainer.replay_buffer) or wait(*args)
    trainer.fit(managers[trainer.trainer_mode])
    return {"steps": trainer.steps, "logged": trainer.logged, "requests": ray.get(engine.seen.remote())}


def loss_under(words, batch):
    """Each policy is the one before it moved by a wave, so that ratios are clipped and weights are capped."""
    config = configure(words)
    data = fetch(batch, "prompts", "responses", "rollout_log_probs")
    ids, sampled = data["responses"].unbind(), data["rollout_log_probs"].unbind()
    old = [values + 0.9 * row.sin() for row, values in zip(ids, sampled, strict=True)]
    new = nested(values + 1.3 * row.cos() for row, values in zip(ids, old, strict=True))
    store(batch, old_log_probs=nested(old), ref_log_prob=nested(sampled))
    trainer = SimpleNamespace(config=config)
    correction = config.algorithm.rollout_correction
    if correction.bypass_mode:
        PPOTrainer._compute_old_log_prob(trainer, batch, {})
    PPOTrainer._compute_advantage(trainer, batch, {})

    names = ["prompts", "responses", "response_mask", "old_log_probs", "ref_log_prob", "advantages"]
    data = fetch(batch, *names, *["rollout_is_weights"] * bool(correction.rollout_is))
    tokens = int(data["response_mask"].sum())
    tensordict_utils.assign_non_tensor(data, dp_size=1, batch_num_tokens=tokens, global_batch_size=len(batch))
    actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
    loss, _ = ppo_loss(actor, {"log_probs": at_inputs(data, new)}, data)
    return {"loss": float(loss), "rows": rows_of(batch)}


@torch.no_grad()
def real():
    losses = {}
    seen = fit(
        "real", "real", lambda batch: losses.update({k: loss_under(v, batch) for k, v in given["losses"].items()})
    )
    policy = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    temperature = configs["real"].actor_rollout_ref.rollout.temperature
    row = max(seen["steps"][0], key=lambda each: each["response_mask"].count(0))
    response = torch.tensor(row["responses"])
    logits = policy(torch.tensor([row["prompts"] + row["responses"][:-1]]), logits_to_keep=len(response)).logits[0]
    again = (logits / temperature).log_softmax(-1).gather(1, response[:, None])[:, 0]
    gaps = (again - torch.tensor(row["rollout_log_probs"])).abs() * torch.tensor(row["response_mask"])
    return {**seen, "losses": losses, "gap": float(gaps.max())}


def stale():
    def release(buffer):
        groups = len(buffer.running_keys["train"] | buffer.pending_keys["train"])
        ray.get(engine.release_newest.remote(groups * configs["stale"].actor_rollout_ref.rollout.n))

    return fit("stale", "held", on_poll=release)


async def v0():
    """Two workers share each group, as they do when v0 splits a batch."""
    config = configs["v0"]
    ray.get([engine.begin.remote("scripted"), engine.update_weights.remote(40)])
    client = client_for(config, LLMServerClient)
    workers = [AgentLoopWorker(config, client) for _ in range(2)]

    async def play(path, **meta):
        dataset = create_rl_dataset(path, config.data, tokenizer, None)
        batch = DataProto.from_single_dict(collate_fn([dataset[at] for at in range(len(dataset))]))
        batch.non_tensor_batch["uid"] = np.array([f"{Path(path).stem}{at}" for at in range(len(batch))], dtype=object)
        batch.meta_info.update(meta)
        halves = await asyncio.gather(*(each.generate_sequences(batch.repeat(2)) for each in workers))
        for half in halves:
            half.meta_info.pop("metrics")
        return DataProto.concat(halves)

    refusals = {}
    workers[0].tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    workers[1].tokenizer = workers[0].tokenizer
    try:
        await play(config.data.val_files, validate=True)
    except Exception as error:
        refusals["tokenizer"] = repr(error)
    workers[0].tokenizer = workers[1].tokenizer = tokenizer

    batch = await play(config.data.train_files)
    batch.batch["token_level_scores"] = batch.batch["token_level_rewards"] = batch.batch["rm_scores"]
    batch = compute_advantage(batch, config.algorithm.adv_estimator, config=config.algorithm)
    width = config.data.max_prompt_length
    rows = [
        {
            "task": each.non_tensor_batch["extra_info"]["task"],
            "group": each.non_tensor_batch["uid"],
            "prompts": each.batch["prompts"][each.batch["attention_mask"][:width].bool()].tolist(),
            "score": float(each.batch["rm_scores"].sum()),
            **{
                name: each.batch[name][each.batch["attention_mask"][width:].bool()].tolist()
                for name in ["responses", "response_mask", "rollout_log_probs", "advantages"]
            },
        }
        for each in batch
    ]
    held = (await play(config.data.val_files, validate=True)).non_tensor_batch
    measured = process_validation_metrics(held["data_source"], held["uid"], {"acc": held["acc"].tolist()})
    mean = compute_data_metrics(batch, use_critic=False)["critic/score/mean"]
    return {"rows": rows, "mean": mean, "heldOut": dict(measured["tiltyard"]["acc"]), **refusals}


def stopped():
    try:
        fit("stopped", "scripted")
    except ValueError as error:
        tq.save_checkpoint(Path(given["scratch"], "queue"))
        mark = tq.kv_list()["tiltyard"]["stop"]["is_prompt"]
        saved = pickle.dumps(mark)
        tq.close()
        ray.shutdown()
        ray.init()
        return {"error": str(error), "stopsTheNextJob": bool(pickle.loads(saved))}


result = {
    "real": real(),
    "faults": fit("faults", "scripted"),
    "v0": asyncio.run(v0()),
    "stale": stale(),
    "stopped": stopped(),
}
ray.shutdown()
node.communicate()
print(json.dumps(result))
