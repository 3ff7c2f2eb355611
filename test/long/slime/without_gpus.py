"""slime's real parser and rollout manager, with SGLang's imports stubbed and a fake in place of its router."""

import argparse
import sys
from unittest.mock import MagicMock

SGLANG = ["sglang", "sglang.srt", "sglang.srt.server_args", "sglang.srt.constants", "sglang.srt.utils"]
for name in [*SGLANG, "sglang_router", "sglang_router.launch_router", "wandb"]:
    sys.modules[name] = MagicMock(__spec__=MagicMock())

from slime.backends.sglang_utils.arguments import add_sglang_arguments  # noqa: E402
from slime.ray import rollout  # noqa: E402
from slime.utils import arguments  # noqa: E402
from slime.utils.processing_utils import load_tokenizer  # noqa: E402
from slime_world import Router  # noqa: E402


def parse(words):
    """Also gives the flags that are left for Megatron."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add_sglang_arguments(parser)
    arguments.get_slime_extra_args_provider()(parser)
    parser.set_defaults(
        debug_rollout_only=False, debug_train_only=False, load_debug_rollout_data=None, sglang_dp_size=1
    )
    args, rest = parser.parse_known_args(words)
    arguments.slime_validate_args(args)
    return args, [word for word in rest if word.startswith("--")]


class Manager(rollout.RolloutManager.__ray_actor_class__):
    def __init__(self, args, say):
        self.router = Router(load_tokenizer(args.hf_checkpoint), say)
        args.sglang_router_ip, args.sglang_router_port = self.router.server_address
        rollout.start_rollout_servers = lambda *_: ({}, [])
        rollout.Lock = MagicMock()
        super().__init__(args, None)

    def _split_train_data_by_dp(self, data):
        return data
