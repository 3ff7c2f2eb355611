"""Vision models of the real architectures, tiny and random, each with its family's real processor."""

import base64
import io

import numpy as np
import torch
import transformers as hf
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{{ '<|im_start|>assistant\\n' }}"
)
TEXT = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 4096,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 32}


def tokenizer_with(tokens, texts):
    """Bytes, and one token for each of `texts`. As in Gemma's, a run of line breaks is one token too."""
    pieces = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens([*pieces[:3], *tokens.values()])
    core.add_tokens([*texts, *("\n" * count for count in range(1, 32))])
    return hf.TokenizersBackend(
        tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|endoftext|>", extra_special_tokens=tokens
    )


def qwen(kind, texts):
    names = {"vision_start": "vision_start", "vision_end": "vision_end", "image": "image_pad", "video": "video_pad"}
    tokenizer = tokenizer_with({f"{role}_token": f"<|{name}|>" for role, name in names.items()}, texts)
    config = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in names}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3], "partial_rotary_factor": 1.0}
    text = TEXT | {"rope_parameters": rope} | (EXPERTS if kind.endswith("moe") else {})
    tower = {"depth": 1, "num_heads": 2, "hidden_size": 32, "intermediate_size": 32, "out_hidden_size": 64}
    if kind.startswith("qwen2"):
        tower = {"depth": 1, "num_heads": 2, "embed_dim": 32, "hidden_size": 64} if kind == "qwen2_vl" else tower
        made = hf.Qwen2VLProcessor if kind == "qwen2_vl" else hf.Qwen2_5_VLProcessor
        images, videos = hf.Qwen2VLImageProcessor(min_pixels=3136, max_pixels=200_704), hf.Qwen2VLVideoProcessor()
    else:
        tower |= {"patch_size": 16, "num_position_embeddings": 16}
        if kind.startswith("qwen3_vl"):
            tower |= {"deepstack_visual_indexes": [0]}
        else:
            text |= {"layer_types": ["linear_attention", "full_attention"], "shared_expert_intermediate_size": 32}
            text |= {f"linear_{each}_head_dim": 8 for each in ("key", "value")}
            text |= {f"linear_num_{each}_heads": 2 for each in ("key", "value")}
        made, videos = hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor()
        images = hf.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 4096, "longest_edge": 262_144})
    return made(images, tokenizer, videos), config | {"text_config": text, "vision_config": tower}


def gemma3(_, texts):
    tokens = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = tokenizer_with(tokens, texts)
    images = hf.Gemma3ImageProcessor(size={"height": 56, "width": 56})
    return hf.Gemma3Processor(images, tokenizer, image_seq_length=4), {
        **{f"{name}_index": getattr(tokenizer, f"{name}_id") for name in tokens},
        "mm_tokens_per_image": 4,
        "text_config": TEXT | {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]},
        "vision_config": TOWER | {"image_size": 56, "patch_size": 14},
    }


def gemma4(kind, texts):
    tokens = {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>", "video_token": "<|video|>"}
    tokens |= {"boa_token": "<|audio>", "eoa_token": "<audio|>", "audio_token": "<|audio|>"}
    tokenizer = tokenizer_with(tokens, texts)
    config = {f"{name}_{'index' if name == 'eoa_token' else 'id'}": getattr(tokenizer, f"{name}_id") for name in tokens}
    text = TEXT | {"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"], "global_head_dim": 16}
    text |= {"use_bidirectional_attention": "vision"}
    if kind == "gemma4":
        text |= {"vocab_size_per_layer_input": len(tokenizer), "hidden_size_per_layer_input": 8}
        tower = TOWER | {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 256}
    else:
        tower = {"mm_embed_dim": 64, "output_proj_dims": 64}
    prefix = "Gemma4" if kind == "gemma4" else "Gemma4Unified"
    sounds, images, videos, made = (
        getattr(hf, prefix + part)
        for part in ("AudioFeatureExtractor", "ImageProcessor", "VideoProcessor", "Processor")
    )
    processor = made(sounds(), images(max_soft_tokens=70), tokenizer, videos())
    return processor, config | {"text_config": text, "vision_config": tower}


def idefics3(_, texts):
    tokenizer = tokenizer_with({"fake_image_token": "<fake_token_around_image>", "image_token": "<image>"}, texts)
    images = hf.Idefics3ImageProcessor(size={"longest_edge": 96}, max_image_size={"longest_edge": 32})
    return hf.Idefics3Processor(images, tokenizer, image_seq_len=4), {
        "image_token_id": tokenizer.image_token_id,
        "pad_token_id": 0,
        "scale_factor": 2,
        "text_config": TEXT | {"model_type": "llama"},
        "vision_config": TOWER | {"image_size": 32, "patch_size": 8},
    }


def build(kind, folder, texts=(), spread=0.2):
    """`spread` is that of the weights. At a real model's, a random one hardly tells two inputs apart."""
    torch.manual_seed(0)
    family = qwen if kind.startswith("qwen") else gemma4 if kind.startswith("gemma4") else globals()[kind]
    processor, settings = family(kind, texts)
    processor.chat_template = TEMPLATE
    processor.save_pretrained(folder)
    settings["text_config"] |= {"vocab_size": len(processor.tokenizer)}
    model = hf.AutoModelForImageTextToText.from_config(hf.AutoConfig.for_model(kind, **settings))
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=spread)
    model.save_pretrained(folder)


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8))


def data_url(image, kind="png", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def placeholder_of(processor):
    """What a chat template writes for an image."""
    qwens = "Qwen" in type(processor).__name__
    return "<|vision_start|><|image_pad|><|vision_end|>" if qwens else processor.image_token


@torch.no_grad()
def plain_logprobs(model, processor, ids, images):
    """Of each id but the first, from transformers alone, with image tokens marked as the processor marks them."""
    inputs = dict(processor(text=[placeholder_of(processor) * len(images)], images=images or None, return_tensors="pt"))
    inputs["input_ids"] = torch.tensor([ids[:-1]])
    del inputs["attention_mask"]
    for name in {"token_type_ids", "mm_token_type_ids"} & set(inputs):
        inputs[name] = (inputs["input_ids"] == model.config.image_token_id).long()
    return model(**inputs).logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]].tolist()
