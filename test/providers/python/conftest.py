"""Tiny models with random weights, of architectures that take a token tree and of one that does not."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tiltyard.local.policy import Policy, best_device

SIZES = {"vocab_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 32}
GROUPED = {"num_key_value_heads": 2, "intermediate_size": 48, "head_dim": 8, "max_position_embeddings": 256}
ARCHITECTURES = {
    "llama": {**GROUPED, "tie_word_embeddings": True},
    "qwen3": {**GROUPED, "attention_bias": True},
    "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
    "mistral": {**GROUPED, "sliding_window": 8},
}
# Only for the tests that name it. Each layer attends twice, to other values.
RARE = {"diffllama": GROUPED}


@pytest.fixture(scope="session", params=ARCHITECTURES)
def folder(request, tmp_path_factory):
    torch.manual_seed(0)
    shape = (ARCHITECTURES | RARE)[request.param]
    config = AutoConfig.for_model(request.param, **SIZES, **shape, initializer_range=0.2)
    model = AutoModelForCausalLM.from_config(config)
    # The sampler must ignore what a model ships with.
    model.generation_config.repetition_penalty = 5.0
    path = tmp_path_factory.mktemp(request.param)
    model.save_pretrained(path)
    (path / "tokenizer.json").write_text("{}")
    return path


@pytest.fixture
def policy(folder):
    return Policy(folder, best_device(), full_precision=True)


@pytest.fixture
def plain_logprobs():
    """Each response token's log-probability, from transformers alone, one sequence at a time."""
    models = {}

    def compute(folder, prompt, response, temperature=1.0):
        if folder not in models:
            models[folder] = AutoModelForCausalLM.from_pretrained(folder).eval()
        with torch.no_grad():
            logits = models[folder](torch.tensor([prompt + response])).logits[0, len(prompt) - 1 : -1]
        return (logits / temperature).log_softmax(-1)[range(len(response)), response].tolist()

    return compute


@pytest.fixture
def count_tokens():
    """Gives a function that says how many tokens have gone into a model since."""

    def start(model):
        counts = []
        model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel()))
        return lambda: sum(counts)

    return start
