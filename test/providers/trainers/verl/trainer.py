"""veRL's own V1 trainers, with stand-ins only for what needs a GPU: the model's workers and the sync of weights."""

from types import SimpleNamespace

import ray
import torch
import transfer_queue as tq
from tensordict import TensorDict
from verl.trainer.ppo.v1 import get_trainer_cls
from verl.trainer.ppo.v1.trainer_separate_async import HybridEngineMode


def nested(rows):
    return torch.nested.as_nested_tensor(list(rows), layout=torch.jagged)


def fetch(batch, *fields):
    return tq.kv_batch_get(keys=batch.keys, partition_id=batch.partition_id, select_fields=list(fields))


def store(batch, **fields):
    tq.kv_batch_put(keys=batch.keys, partition_id=batch.partition_id, fields=TensorDict(fields, batch_size=len(batch)))


def at_inputs(data, values):
    """A model gives a response token's log-probability at the place before it."""
    return nested(
        torch.cat([torch.zeros(len(prompt) - 1), row, torch.zeros(1)])
        for prompt, row in zip(data["prompts"].unbind(), values.unbind(), strict=True)
    )


def rows_of(batch):
    names = ["prompts", "responses", "response_mask", "rollout_log_probs", "rm_scores", "advantages"]
    data = fetch(batch, "uid", "extra_info", *names)
    columns = {name: [row.tolist() for row in data[name].unbind()] for name in names}
    return [
        {"key": key, "group": uid, "task": info["task"], **tag, **{name: columns[name][at] for name in names}}
        for at, (key, tag, uid, info) in enumerate(
            zip(batch.keys, batch.tags, data["uid"], data["extra_info"], strict=True)
        )
        if not tag.get("is_padding")
    ]


class Idle:
    """Takes any order, and does nothing."""

    def __init__(self, **attributes):
        self.__dict__.update(attributes)

    def __getattr__(self, _):
        return lambda *_, **__: None


def make_trainer(config, engine, on_update=lambda batch: None):
    """Its `steps` gain the rows of each update, and its `logged` its figures of validation and staleness."""

    def compute_log_prob(batch):
        data = fetch(batch, "prompts", "rollout_log_probs")
        values = at_inputs(data, data["rollout_log_probs"])
        store(batch, log_probs=values, entropy=values)
        return batch

    def update_actor(batch):
        trainer.steps.append(rows_of(batch))
        on_update(batch)
        return {"metrics": {"mfu": [0.0]}}

    class OnCpu(get_trainer_cls(config.trainer.v1.trainer_mode)):
        def _setup(self):
            self._init_tokenizer()
            self._init_dataloader()
            self._init_dump_executor()
            self.actor_rollout_wg = Idle(
                _dispatch_info={"actor": [0]}, compute_log_prob=compute_log_prob, update_actor=update_actor
            )
            self.checkpoint_manager = Idle(
                update_weights=lambda version: ray.get(engine.update_weights.remote(version))
            )
            self.standalone_checkpoint_manager = self.checkpoint_manager
            self._enable_hybrid_replicas, self.current_mode = False, HybridEngineMode.TRAINER
            self.reward_loop_manager = SimpleNamespace(reward_loop_worker_handles=[])
            self.resource_pool_manager = SimpleNamespace(get_n_gpus=lambda: 1)
            self._load_checkpoint()

        def _compute_metrics(self, batch, metrics, *args, **kwargs):
            super()._compute_metrics(batch, metrics, *args, **kwargs)
            self.logged.append(
                {key: float(value) for key, value in metrics.items() if "/mean@" in key or "staleness" in key}
            )

    trainer = OnCpu(config)
    trainer.steps, trainer.logged = [], []
    trainer.replay_buffer.poll_interval = 0.2
    trainer.init()
    return trainer
