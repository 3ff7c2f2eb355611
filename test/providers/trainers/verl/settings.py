"""Reads command lines as `python -m verl.trainer.main_ppo` does. Alone, it says what veRL makes of each."""

import json
import sys

from hydra import compose, initialize_config_module
from hydra._internal.utils import get_args_parser
from omegaconf import OmegaConf
from verl.trainer.ppo.utils import create_rl_dataset, need_critic, need_reference_policy
from verl.utils.config import omega_conf_to_dataclass, validate_config


def configure(words):
    assert words[:2] == ["-m", "verl.trainer.main_ppo"]
    arguments = get_args_parser().parse_args(words[2:])
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose(arguments.config_name or "ppo_trainer", arguments.overrides)
    validate_config(config, need_reference_policy(config), need_critic(config))
    OmegaConf.resolve(config)
    return config


def describe(words):
    from verl.trainer.ppo.v1 import get_trainer_cls

    config = configure(words)
    omega_conf_to_dataclass(config.actor_rollout_ref.rollout)
    # Each checks more of the settings.
    get_trainer_cls(config.trainer.v1.trainer_mode)(config)
    files = {"train": config.data.train_files, "validation": config.data.val_files}
    datasets = {name: create_rl_dataset(path, config.data, None, None) for name, path in files.items()}
    rows = {name: [each[at]["extra_info"] for at in range(len(each))] for name, each in datasets.items()}
    return {"config": OmegaConf.to_container(config), "hasCritic": need_critic(config), **rows}


if __name__ == "__main__":
    print(json.dumps({name: describe(words) for name, words in json.load(sys.stdin).items()}))
