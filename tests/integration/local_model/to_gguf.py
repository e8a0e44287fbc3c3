"""Download a SmolLM2 model and write it as Q8_0 GGUF, without torch.

conda-forge's llama.cpp ships no converter. Usage: to_gguf.py HuggingFaceTB/SmolLM2-360M-Instruct out.gguf
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def download(repo):
    paths = [Path(hf_hub_download(repo, name)) for name in FILES]
    return paths[0].parent


def add_architecture(writer, config):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer, config, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    if len(vocabulary) != config["vocab_size"]:
        sys.exit(f"The tokenizer has {len(vocabulary)} tokens, but the model has {config['vocab_size']}.")
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    # The merges, the end-of-text token and the chat template.
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def read_tensors(path):
    """Each tensor of a safetensors file as float32. NumPy has no bfloat16, which is a float32's top half."""
    raw = np.memmap(path, np.uint8, "r")
    start = 8 + struct.unpack("<Q", raw[:8])[0]
    header = json.loads(bytes(raw[8:start]))
    header.pop("__metadata__", None)
    for name, info in header.items():
        if info["dtype"] != "BF16":
            sys.exit(f"The tensor `{name}` is {info['dtype']}, and only BF16 can be converted.")
        first, last = info["data_offsets"]
        halves = np.array(raw[start + first : start + last]).view(np.uint16)
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(info["shape"])


def interleave_rows(tensor, heads):
    """ggml's RoPE pairs neighbouring rows of a head, where Hugging Face's pairs its two halves."""
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def add_tensors(writer, config, folder):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in read_tensors(folder / "model.safetensors"):
        if "q_proj" in name:
            tensor = interleave_rows(tensor, config["num_attention_heads"])
        elif "k_proj" in name:
            tensor = interleave_rows(tensor, config["num_key_value_heads"])
        target = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(target, tensor)
        else:
            writer.add_tensor(target, gguf.quants.quantize(tensor, QUANTIZATION), raw_dtype=QUANTIZATION)


def convert(repo, target):
    folder = download(repo)
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(repo.split("/")[-1])
    add_architecture(writer, config)
    add_tokenizer(writer, config, folder)
    add_tensors(writer, config, folder)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(*sys.argv[1:])
