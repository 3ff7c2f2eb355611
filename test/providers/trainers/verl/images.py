"""veRL's worker on a tiny Qwen2.5-VL. Its policy looks at a picture and names it, or the engine fails."""

import asyncio
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
from settings import configure
from tiny_vision import build
from verl import DataProto
from verl.experimental.agent_loop import AgentLoopWorker
from verl.trainer.ppo.utils import create_rl_dataset
from verl.utils.dataset.rl_dataset import collate_fn
from verl.workers.rollout.replica import TokenOutput

given = json.load(sys.stdin)
requests, sessions = [], []


async def generate(session, prompt_ids, sampling_params, image_data):
    if "stop_token_ids" in sampling_params:
        sessions.append(session)
        if session == sessions[0]:
            raise RuntimeError("out of memory")
    if image_data:
        requests.append({"ids": prompt_ids, "images": [[*each.size, *each.getpixel((0, 0))] for each in image_data]})
    ids = [*worker.tokenizer.encode("red." if image_data else given["call"]), worker.tokenizer.eos_token_id]
    versions = {"min_global_steps": 0, "max_global_steps": 0}
    return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids), stop_reason="completed", extra_fields=versions)


config = configure(given["words"])
build("qwen2_5_vl", config.actor_rollout_ref.model.path, [given["call"]])
service = subprocess.Popen(given["serve"], stdout=subprocess.PIPE)
try:
    worker = AgentLoopWorker(config, SimpleNamespace(generate=generate))
    os.environ["TILTYARD_URL"] = json.loads(service.stdout.readline())["url"]
    dataset = create_rl_dataset(config.data.train_files, config.data, worker.tokenizer, worker.processor)
    batch = DataProto.from_single_dict(collate_fn([dataset[0]]))
    batch.non_tensor_batch["uid"] = np.array(["group"], dtype=object)
    batch = asyncio.run(worker.generate_sequences(batch.repeat(2)))
finally:
    service.terminate()
    service.wait()

rows = [
    {
        "score": float(row.batch["rm_scores"].sum()),
        "imageTokens": row.batch["input_ids"].tolist().count(worker.processor.image_token_id),
        "grid": np.array(row.non_tensor_batch["multi_modal_inputs"].get("image_grid_thw", [])).tolist(),
        "positionAxes": len(row.batch["position_ids"]),
    }
    for row in batch
]
for each in requests:
    each["imageTokens"] = each.pop("ids").count(worker.processor.image_token_id)
print(json.dumps({"rows": sorted(rows, key=lambda row: row["imageTokens"]), "requests": requests}))
