"""A Ray node on loopback, as `ray start` leaves one on a cluster. It prints its address, and ends with its input."""

import os
import socket
import sys

from ray import _raylet as core
from ray._private.node import Node
from ray._private.parameter import RayParams

# Even with the dashboard and usage statistics off, that server asks three clouds' metadata addresses where it runs.
Node.start_api_server = lambda *_, **__: None
# Or Ray finds its own address by routing to an outside one.
assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"

with socket.create_server(("127.0.0.1", 0)) as held:
    port = held.getsockname()[1]


def start_raylet(node, *args, start=Node.start_raylet, **kwargs):
    """It gives its agents 15 s to name their ports, which a busy machine overruns. Only one of them is ever called."""
    unused = [core.METRICS_AGENT_PORT_NAME, core.METRICS_EXPORT_PORT_NAME, core.DASHBOARD_AGENT_LISTEN_PORT_NAME]
    for name, number in [(core.RUNTIME_ENV_AGENT_PORT_NAME, port), *((each, -1) for each in unused)]:
        core.persist_port(node.get_session_dir_path(), node.node_id, name, number)
    start(node, *args, **kwargs)


Node.start_raylet = start_raylet
params = RayParams(
    node_ip_address="127.0.0.1",
    num_cpus=2,
    num_gpus=0,
    resources={"TPU": 0},
    object_store_memory=2**27,
    include_dashboard=False,
    include_log_monitor=False,
    no_monitor=True,
    temp_dir=sys.argv[1],
    runtime_env_agent_port=port,
)
print(Node(params, head=True).gcs_address, flush=True)
sys.stdin.read()
