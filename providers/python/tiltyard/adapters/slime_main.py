"""What `tiltyard train --trainer slime` launches: a script of the installed slime checkout, unchanged.

Ray's workers do not inherit this process's variables when they belong to a cluster, so it connects to Ray first.
"""

import os
import runpy
import sys
from pathlib import Path

import ray
import slime
from huggingface_hub import snapshot_download

SHARED = ("PYTHONPATH", "CUDA_DEVICE_MAX_CONNECTIONS")


def main() -> None:
    name, *words = sys.argv[1:]
    script = Path(slime.__file__).parents[1] / name
    if not script.exists():
        sys.exit(f"There is no {script}. Install slime from its checkout, with `pip install -e`.")
    # Tiltyard gives the model in these two, first of all, and slime takes only a folder.
    hf, ref = words.index("--hf-checkpoint") + 1, words.index("--ref-load") + 1
    if not Path(words[hf]).is_dir():
        words[hf] = words[ref] = snapshot_download(words[hf])

    url = os.environ["TILTYARD_URL"]

    # Ray writes `env_vars` to its logs and shows them on its dashboard, and the address may hold a token.
    def set_url() -> None:
        os.environ["TILTYARD_URL"] = url

    # As slime's own scripts do. Megatron checks it here too, with its arguments.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
    variables = {key: value for key, value in os.environ.items() if key in SHARED or key.startswith("NCCL_")}
    ray.init(runtime_env={"env_vars": variables, "worker_process_setup_hook": set_url})
    sys.argv = [str(script), *words]
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
