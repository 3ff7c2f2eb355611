"""Renders conversations with transformers and with openai-harmony. Reads JSON and prints JSON."""

import base64
import json
import os
import sys
import tempfile
from datetime import datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import openai_harmony as harmony
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

chat_template_utils.datetime = SimpleNamespace(now=lambda: datetime(2026, 1, 1))


@cache
def tokenizer_at(path, config):
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_file(path), **json.loads(config))


def by_transformers(case):
    tokenizer = tokenizer_at(case["tokenizer"], json.dumps(case["config"]))
    return tokenizer.apply_chat_template(
        case["messages"],
        tools=case["tools"] or None,
        chat_template=case["template"],
        add_generation_prompt=case["open"],
        return_dict=False,
    )


@cache
def harmony_on(path):
    """The library wants its vocabulary as a download, and checks the digest of the one that is rebuilt here."""
    shown = [byte for byte in range(256) if 32 < byte < 127 or (byte > 160 and byte != 173)]
    hidden = [byte for byte in range(256) if byte not in shown]
    byte_of = {chr(byte): byte for byte in shown} | {chr(256 + at): byte for at, byte in enumerate(hidden)}
    vocabulary = sorted(json.loads(Path(path).read_bytes())["model"]["vocab"].items(), key=lambda item: item[1])
    lines = [b"%s %d\n" % (base64.b64encode(bytes(map(byte_of.get, token))), rank) for token, rank in vocabulary]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "o200k_base.tiktoken").write_bytes(b"".join(lines))
        os.environ["TIKTOKEN_ENCODINGS_BASE"] = folder
        return harmony.load_harmony_encoding("HarmonyGptOss")


def harmony_messages(message, tools):
    say = harmony.Message.from_role_and_content
    role, content, calls = harmony.Role(message["role"]), message["content"], message.get("tool_calls", [])
    if role == "system":
        yield say(role, harmony.SystemContent.new().with_conversation_start_date("2026-01-01"))
        listed = [harmony.ToolDescription.new(**tool["function"]) for tool in tools]
        instructions = harmony.DeveloperContent.new().with_instructions(content).with_function_tools(listed)
        yield say(harmony.Role.DEVELOPER, instructions)
    elif role == "user":
        yield say(role, content)
    elif role == "tool":
        result = harmony.Message.from_author_and_content(
            harmony.Author.new(role, f"functions.{message['name']}"), content
        )
        yield result.with_recipient("assistant").with_channel("commentary")
    else:
        if message.get("reasoning_content"):
            yield say(role, message["reasoning_content"]).with_channel("analysis")
        if content:
            yield say(role, content).with_channel("commentary" if calls else "final")
        for call in (each["function"] for each in calls):
            sent = say(role, json.dumps(call["arguments"], ensure_ascii=False)).with_channel("commentary")
            yield sent.with_recipient(f"functions.{call['name']}").with_content_type("<|constrain|>json")


def by_harmony(case):
    messages = [each for message in case["messages"] for each in harmony_messages(message, case["tools"])]
    keep = harmony.RenderConversationConfig(auto_drop_analysis=False)
    return harmony_on(case["tokenizer"]).render_conversation_for_training(harmony.Conversation(messages=messages), keep)


for line in sys.stdin:
    case = json.loads(line)
    try:
        print(json.dumps((by_harmony if case.get("harmony") else by_transformers)(case)), flush=True)
    except Exception as error:
        print(json.dumps(repr(error)), flush=True)
