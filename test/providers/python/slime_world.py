"""What slime's adapter stands between: the real `tiltyard serve`, and a fake of SGLang's router."""

import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROOT = Path(__file__).parents[3]

# The answer is the reward, and one above 1 is a fault. `wait` lasts until the file "go" exists.
TASK = """
import { appendFileSync, existsSync } from "node:fs"
const note = (what) => appendFileSync("events", what + "\\n")
const tool = (name, run) => ({ name, description: name, inputSchema: { type: "object" }, run })
export default {
  name: "t",
  dataset: Array.from({ length: 8 }, (_, n) => ({ n })),
  instruction: "Row {{n}}.",
  hooks: { prepare: () => note("prepare"), cleanup: () => note("cleanup") },
  tools: [
    tool("count", (_, { state }) => `counted ${(state.count = (state.count ?? 0) + 1)}`),
    tool("wait", async (_, { signal }) => {
      note("wait")
      while (!existsSync("go") && !signal.aborted) await new Promise((wake) => setTimeout(wake, 20))
      return "waited"
    }),
  ],
  evaluators: [({ answer }) => Number(answer)],
}
"""


def call(name):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{}}}}\n</tool_call>'


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Service:
    def __init__(self, folder, *flags, task=TASK, model=SMOL):
        self.folder = folder
        (folder / "task.mjs").write_text(task)
        (folder / "events").touch()
        words = ["serve", "task.mjs", "--model", model, "--port", "0", "--json", "--out", "run", *flags]
        command = ["node", ROOT / "runtimes/cli/tiltyard.ts", *words]
        self._process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        self.url = json.loads(self._process.stdout.readline())["url"]

    def count(self, event):
        return (self.folder / "events").read_text().split().count(event)

    def episodes(self):
        file = self.folder / "run/episodes.jsonl"
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []

    def stop(self):
        self._process.terminate()
        self._process.communicate()


class Hold(str):
    """A reply that stops after this text, until it is aborted."""


class Router(ThreadingHTTPServer):
    """`say(row, turn, text so far)` gives the turn's whole text, a `Hold`, or an HTTP status and body."""

    request_queue_size = 128

    def __init__(self, tokenizer, say=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tokenizer, self.say = tokenizer, say
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.held, self.version = [], [], 1
        self.expand = lambda request: len(request["input_ids"])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def abort(self):
        for event in list(self.held):
            event.set()

    def stop(self):
        self.abort()
        self.shutdown()
        self.server_close()

    def generate(self, request):
        self.requests.append(request)
        text = self.tokenizer.decode(request["input_ids"])
        _, *turns = text.split("<|im_start|>assistant\n")
        said = self.say(int(text.partition("Row ")[2][:1] or 0), len(turns) - 1, text)
        if isinstance(said, tuple):
            return said
        ids = self.tokenizer.encode(said.removeprefix(turns[-1]), add_special_tokens=False)
        sampling, version = request["sampling_params"], self.version
        if isinstance(said, Hold):
            self.held.append(event := threading.Event())
            event.wait()
            self.held.remove(event)
            finish = {"type": "abort", "message": "Aborted"}
        else:
            ids = [*ids, sampling["stop_token_ids"][0]]
            is_cut = len(ids) > sampling["max_new_tokens"]
            ids = ids[: sampling["max_new_tokens"]]
            finish = {"type": "length", "length": len(ids)} if is_cut else {"type": "stop", "matched": ids[-1]}
        meta = {"finish_reason": finish, "prompt_tokens": self.expand(request), "weight_version": str(version)}
        meta["output_token_logprobs"] = [[logprob_of(each), each, None] for each in ids]
        return 200, {"text": self.tokenizer.decode(ids), "output_ids": ids, "meta_info": meta}


def logprob_of(token):
    return -(token % 64 + 1) / 64


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        loads = {"loads": [{"num_running_reqs": len(self.server.held), "num_waiting_reqs": 0}]}
        self._reply(200, {"workers": [{"url": self.server.url}]} if self.path == "/workers" else loads)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/generate":
            self._reply(*self.server.generate(request | {"key": self.headers["X-SMG-Routing-Key"]}))
        else:
            self._reply(200, self.server.abort())

    def _reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
