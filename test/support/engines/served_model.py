"""The model behind a fake server. It knows nothing of Tiltyard: transformers and PEFT read what was published."""

import json
import sys

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, LlamaConfig

models = []


def make(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = LlamaConfig(vocab_size=258, initializer_range=0.2, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def load(folder, base=None):
    model = AutoModelForCausalLM.from_pretrained(base or folder)
    models.append((PeftModel.from_pretrained(model, folder) if base else model).eval())
    return len(models) - 1


@torch.no_grad()
def logits_after(ids, weights):
    return models[weights](input_ids=torch.tensor([ids])).logits[0, -1]


def score(ids, token, weights, temperature):
    return float((logits_after(ids, weights) / temperature).log_softmax(-1)[token])


def next_token(ids, weights, temperature, seed):
    logits = logits_after(ids, weights)
    tempered = (logits / (temperature or 1)).log_softmax(-1)
    generator = torch.Generator().manual_seed(seed * 4096 + len(ids))
    token = int(tempered.exp().multinomial(1, generator=generator) if temperature else logits.argmax())
    return {"id": token, "raw": float(logits.log_softmax(-1)[token]), "tempered": float(tempered[token])}


for line in sys.stdin:
    method, *arguments = json.loads(line)
    try:
        reply = {"result": {"make": make, "load": load, "score": score, "next": next_token}[method](*arguments)}
    except (OSError, ValueError) as error:
        reply = {"error": str(error)}
    print(json.dumps(reply), flush=True)
