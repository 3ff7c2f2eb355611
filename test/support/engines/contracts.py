"""Holds recorded traffic to the installed vllm and sglang packages. Both ignore unknown fields; here they fail.

Reads a list of exchanges. Prints a complaint or null for each, and the routes known here that none of them used.
"""

import ast
import dataclasses
import functools
import importlib
import importlib.metadata
import importlib.util
import json
import os
import sys
from pathlib import Path
from unittest.mock import create_autospec

os.environ["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] = "1"

import msgspec
from fastapi import FastAPI
from fastapi.testclient import TestClient
from vllm import SamplingParams, envs
from vllm.config import LoRAConfig, ModelConfig, VllmConfig
from vllm.engine.protocol import EngineClient
from vllm.entrypoints.openai.completion.protocol import CompletionResponse
from vllm.entrypoints.scale_out.token_in_token_out.protocol import GenerateTokensResponse
from vllm.entrypoints.serve.engine.protocol import ModelList
from vllm.entrypoints.serve.lora.api_router import attach_router
from vllm.entrypoints.serve.tokenize.protocol import DetokenizeResponse


def installed(package, path):
    return Path(importlib.metadata.distribution(package).locate_file(f"{package}/{path}"))


@functools.cache
def definition(package, path, name):
    """For a module that cannot be imported without a GPU's libraries."""
    tree = ast.parse(installed(package, path).read_text())
    return next(node for node in ast.walk(tree) if getattr(node, "name", None) == name)


def fields_in(package, path, name):
    return {node.target.id for node in definition(package, path, name).body if isinstance(node, ast.AnnAssign)}


def among(given, known):
    assert set(given) <= set(known), f"unknown: {set(given) - set(known)}"


app = FastAPI()
for module in [
    "openai.completion",
    "openai.models",
    "rl.online",
    "scale_out.token_in_token_out",
    "serve.dev.rpc",
    "serve.dev.server_info",
    "serve.tokenize",
]:
    app.include_router(importlib.import_module(f"vllm.entrypoints.{module}.api_router").router)
attach_router(app)
ROUTES = {f"{method} {route.path}": route for route in app.routes for method in route.methods}


def replayed(route, query, body, reply):
    """vLLM's own handler, over an engine that does nothing, must answer as the fake did."""
    engine = app.state.engine_client = create_autospec(EngineClient, instance=True)
    engine.is_paused.return_value = reply.get("is_paused")
    engine.get_weight_version.return_value = reply.get("weight_version")
    engine.collective_rpc.return_value = [None]
    response = TestClient(app).request(*route.split(), params=query, json=body)
    assert (response.status_code, response.json()) == (200, reply), response.text


def remote_call(route, query, body, reply):
    among(body, ["method", "kwargs"])
    method = definition("vllm", "v1/worker/gpu_worker.py", body["method"])
    among(body["kwargs"], [argument.arg for argument in method.args.args])
    replayed(route, query, body, reply)


def vllm_info(route, query, body, reply):
    config = reply["vllm_config"]
    for given, kind in [
        (config, VllmConfig),
        (config["model_config"], ModelConfig),
        (config["lora_config"], LoRAConfig),
    ]:
        among(given or {}, [field.name for field in dataclasses.fields(kind)])
    among(reply["vllm_env"], dir(envs))


def answering(model):
    return lambda route, query, body, reply: model.model_validate(reply, extra="forbid")


VLLM_REPLIES = {
    "GET /v1/models": answering(ModelList),
    "POST /detokenize": answering(DetokenizeResponse),
    "POST /v1/completions": answering(CompletionResponse),
    "POST /inference/v1/generate": answering(GenerateTokensResponse),
    "GET /server_info": vllm_info,
    "POST /collective_rpc": remote_call,
    **dict.fromkeys(
        ["GET /is_paused", "GET /weight_info", "POST /pause", "POST /resume", "POST /update_weight_version"], replayed
    ),
    # Plain text, which we do not read.
    **dict.fromkeys(["POST /v1/load_lora_adapter", "POST /v1/unload_lora_adapter"], lambda *_: None),
}


def check_vllm(route, query, body, reply):
    if route == "GET /metrics":
        source = installed("vllm", "v1/metrics/loggers.py").read_text()
        for line in (reply or "").splitlines()[1:]:
            assert f'"{line.partition("{")[0]}"' in source, line
        return
    real = ROUTES[route]
    among(query, [parameter.name for parameter in real.dependant.query_params])
    if real.body_field:
        request = real.body_field.field_info.annotation.model_validate(body, extra="forbid")
        among(body.get("sampling_params", {}), SamplingParams.__struct_fields__)
        if route == "POST /v1/completions":
            request.to_sampling_params(request.max_tokens, {})
    if reply is not None:
        VLLM_REPLIES[route](route, query, body, reply)


# The schema of SGLang's Python and Rust servers alike. By its path, since the package imports its whole runtime.
spec = importlib.util.spec_from_file_location("api_types", installed("sglang", "api/v1/api_types.py"))
sglang = sys.modules["api_types"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sglang)
SGLANG_PATHS = json.loads(installed("sglang", "srt/utils/auth_levels.json").read_text())


def every_field(given, decoded):
    if isinstance(given, list) and isinstance(decoded, list):
        for pair in zip(given, decoded, strict=True):
            every_field(*pair)
    elif isinstance(given, dict) and isinstance(decoded, msgspec.Struct):
        # A finish reason's type picks its class.
        given = {key: value for key, value in given.items() if key != "type" or hasattr(decoded, key)}
        among(given, decoded.__struct_fields__)
        for key, value in given.items():
            every_field(value, getattr(decoded, key))


def schema(name):
    return lambda given: every_field(given, getattr(sglang, name).from_json_value(given))


def sglang_info(reply):
    scheduler = ast.unparse(definition("sglang", "srt/managers/scheduler.py", "get_init_info"))
    flags = "".join(file.read_text() for file in installed("sglang", "srt/arg_groups/fields").glob("*.py"))
    for key in reply:
        assert f"'{key}'" in scheduler or f"\n    {key}: " in flags, key


def sglang_loads(reply):
    for load in reply["loads"]:
        among(load, fields_in("sglang", "srt/managers/load_snapshot.py", "LoadSnapshot"))


SGLANG_ROUTES = {
    "GET /v1/models": (None, schema("OpenAiModelList")),
    "GET /model_info": (None, schema("GetModelInfoResponse")),
    "GET /server_info": (None, sglang_info),
    "GET /v1/loads": (None, sglang_loads),
    "POST /v1/detokenize": (schema("OpenAiDetokenizeRequest"), schema("OpenAiDetokenizeResponse")),
    "POST /generate": (schema("GenerateRequest"), schema("GenerateResponse")),
    "POST /abort_request": (schema("AbortRequest"), None),
    "POST /pause_generation": (schema("PauseGenerationRequest"), schema("GenerationPauseResponse")),
    "POST /continue_generation": (schema("ContinueGenerationRequest"), schema("GenerationPauseResponse")),
    "POST /update_weights_from_disk": (schema("UpdateWeightsFromDiskRequest"), schema("UpdateWeightsFromDiskResponse")),
    "POST /load_lora_adapter": (schema("LoadLoraAdapterRequest"), schema("LoraUpdateResponse")),
    "POST /unload_lora_adapter": (schema("UnloadLoraAdapterRequest"), schema("LoraUpdateResponse")),
}


def check_sglang(route, query, body, reply):
    among([route.split()[1]], SGLANG_PATHS)
    loads = definition("sglang", "srt/entrypoints/v1_loads.py", "get_loads") if route == "GET /v1/loads" else None
    among(query, [argument.arg for argument in loads.args.args] if loads else [])
    for check, given in zip(SGLANG_ROUTES[route], (body, reply), strict=True):
        if check and given is not None:
            check(given)


def complaint(kind, route, query, body=None, reply=None):
    try:
        {"vllm": check_vllm, "sglang": check_sglang}[kind](route, query, body, reply)
    except Exception as error:
        return f"{kind} {route}: {error!r}"
    return None


exchanges = json.load(sys.stdin)
used = {(each["kind"], each["route"]) for each in exchanges if "reply" in each}
known = {("vllm", route) for route in VLLM_REPLIES} | {("sglang", route) for route in SGLANG_ROUTES}
print(json.dumps({"complaints": [complaint(**each) for each in exchanges], "unused": sorted(known - used)}))
