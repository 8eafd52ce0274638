"""Converts a SmolLM2 Instruct model to GGUF, for builds of llama.cpp that come without their converter.

pip install gguf huggingface_hub ml_dtypes safetensors
python benchmarks/to_gguf.py smol.gguf [--size 1.7B]
llama-server -m smol.gguf --host 127.0.0.1 --offline -c 8192
"""

import argparse
import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 in which the weights are stored)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open


def read_json(model, file):
    return json.loads(Path(hf_hub_download(model, file)).read_bytes())


def add_architecture(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def add_tokenizer(writer, config, model):
    tokenizer = read_json(model, "tokenizer.json")
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(model, "tokenizer_config.json")["chat_template"])


def add_weights(writer, config, model):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
        for name in sorted(file.keys()):
            tensor = file.get_tensor(name).astype(np.float32)
            if heads := rotated.get(name.split(".")[-2]):
                tensor = interleaved(tensor, heads)
            # llama.cpp wants the norms, which are the only vectors, at full precision.
            stored = tensor if tensor.ndim == 1 else tensor.astype(np.float16)
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)


def interleaved(tensor, heads):
    """Transformers rotates the two halves of a head against each other; llama.cpp, neighbouring rows."""
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", choices=("135M", "360M", "1.7B"), default="135M")
    arguments = parser.parse_args()
    model = f"HuggingFaceTB/SmolLM2-{arguments.size}-Instruct"
    writer, config = gguf.GGUFWriter(arguments.output, "llama"), read_json(model, "config.json")
    add_architecture(writer, config)
    add_tokenizer(writer, config, model)
    add_weights(writer, config, model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
