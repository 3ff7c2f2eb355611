"""In place of slime's own script. It rolls out and evaluates in a Ray worker as that does, and trains nothing."""

import json
import sys
from pathlib import Path

import ray
from slime.ray.utils import add_default_ray_env_vars
from slime_world import call


@ray.remote
def roll_out(words):
    from without_gpus import Manager, parse

    args, _ = parse(words)
    manager = Manager(args, lambda row, turn, _: "1" if turn else call("count") if row % 2 else "0.5")
    manager.eval(0)
    batches = [manager.generate(number) for number in range(args.num_rollout)]
    manager.eval(args.num_rollout - 1)
    return batches


batches = ray.get(roll_out.options(runtime_env={"env_vars": add_default_ray_env_vars()}).remote(sys.argv[1:]))
Path("batches.json").write_text(json.dumps(batches))
