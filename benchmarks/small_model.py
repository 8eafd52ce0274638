"""Serves a SmolLM2 Instruct model on loopback, with just enough of Chat Completions for `graticule diagnose`.

    pip install torch transformers
    python benchmarks/small_model.py [--size 1.7B] [--port 8080] [--threads 1]

Decoding is greedy, in float32. The model's template drops tools, so pass `--actions text` to the diagnostic.
"""

import argparse
import json
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

REMEMBERED_PROMPTS = {"135M": 16, "360M": 8, "1.7B": 3}
"""By size of model. The keys and values of the largest take 400 MB for 1,000 tokens."""


def shared_length(first, second):
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class SmallModel:
    def __init__(self, threads, size="135M"):
        name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.window = self.network.config.max_position_embeddings
        self._recent = deque(maxlen=REMEMBERED_PROMPTS[size])

    def prompt(self, messages):
        return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def read(self, ids):
        """The keys and values of these tokens. What a recent prompt shares with them is not computed again."""
        known, layers = max(self._recent, key=lambda seen: shared_length(seen[0], ids), default=([], []))
        shared, cache = shared_length(known, ids), DynamicCache()
        # Resuming needs an explicit mask, which costs more than a short prefix saves.
        shared *= shared > len(ids) // 5
        for index, (keys, values) in enumerate(layers if shared else ()):
            cache.update(keys[:, :, :shared], values[:, :, :shared], index)
        if shared < len(ids):
            self.network.model(torch.tensor([ids[shared:]]), past_key_values=cache)
        self._recent.append((ids, [(layer.keys, layer.values) for layer in cache.layers]))
        return cache

    def generate(self, ids, limit):
        cache, token = self.read(ids[:-1]), ids[-1]
        for _ in range(limit):
            token = int(self.network(torch.tensor([[token]]), past_key_values=cache).logits[0, -1].argmax())
            if token == self.tokenizer.eos_token_id:
                return
            yield token


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, request = self.server.model, json.loads(self.rfile.read(int(self.headers["content-length"])))
        ids, limit = model.tokenizer.encode(model.prompt(request["messages"])), request.get("max_tokens", 256)
        if len(ids) + limit > model.window:
            message = f"The maximum context length is {model.window} tokens."
            return self.answer(400, {"error": {"code": "context_length_exceeded", "message": message}})
        written = list(model.generate(ids, limit))
        choice = {
            "message": {"role": "assistant", "content": model.tokenizer.decode(written)},
            "finish_reason": "length" if len(written) == limit else "stop",
        }
        usage = {"prompt_tokens": len(ids), "completion_tokens": len(written)}
        return self.answer(200, {"choices": [choice], "usage": usage})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=list(REMEMBERED_PROMPTS), default="135M")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    with HTTPServer(("127.0.0.1", arguments.port), Handler) as server:
        server.model = SmallModel(arguments.threads, arguments.size)
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
