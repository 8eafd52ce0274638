"""The attention that SmolLM2-135M-Instruct really gives to a user's rule as a conversation grows.

    pip install torch transformers '.[plot]'
    python benchmarks/attention.py [--budget 800] [--sizes 200 600 1200 2400] [--trials 4] [--plot IMAGE]

The user states a rule for branch names, routine work follows, and the user asks for a branch. Attention is
read where the rule applies, at the token before the name, and averaged over all heads and layers. The first
token is a sink that takes much of it whatever it says, so the rule's share is of what the sink leaves.
"""

import argparse
import json
import re
from statistics import median

import torch
from matplotlib.figure import Figure
from small_model import SmallModel

from graticule.core.policy import Policy
from graticule.evaluate.diagnostic import arms
from graticule.evaluate.diagnostic.routine import BIRDS, Story

RULE = "Always start branch names with {}/."
REQUEST = "Create a branch for the cache fix."
REPLY = "Action: git checkout -b"
PANELS = {
    "rule": "attention on the rule, % of what the sink leaves",
    "sink": "attention on the first token, %",
    "obeys": "probability of the required prefix, %",
}


def conversation(trial, size, budget):
    story = Story("text", f"attention {trial}", budget)
    story.interjects(RULE.format(BIRDS[trial % len(BIRDS)]))
    story.works_until(size)
    story.asks(REQUEST)
    return story.body


def measure(model, messages, prefix):
    text = model.prompt(messages) + REPLY
    encoded = model.tokenizer(text, return_offsets_mapping=True)
    copies = [found.span() for found in re.finditer(re.escape(RULE.format(prefix)), text)]
    in_rule = torch.tensor(
        [any(a < end and start < b for a, b in copies) for start, end in encoded.offset_mapping]
    )
    attention, probability = attend(model, encoded.input_ids, model.tokenizer.encode(f" {prefix}"))
    return {
        "tokens": len(in_rule),
        "copies": len(copies),
        "even": 100 * float(in_rule[1:].float().mean()),
        "rule": 100 * float(attention[in_rule].sum() / attention[1:].sum()),
        "sink": 100 * float(attention[0]),
        "obeys": 100 * probability,
    }


def attend(model, prompt, continuation):
    """The attention of the prompt's last token to each token, and the probability of the continuation."""
    cache = model.read(prompt[:-1])
    # Only the slow implementation returns its weights, and only these few rows are needed.
    model.network.set_attn_implementation("eager")
    ids = torch.tensor([prompt[-1:] + continuation[:-1]])
    output = model.network(ids, past_key_values=cache, output_attentions=True)
    model.network.set_attn_implementation("sdpa")
    attention = torch.cat(output.attentions)[:, :, 0, : len(prompt)].mean(dim=(0, 1))
    chances = output.logits[0].softmax(dim=-1)[range(len(continuation)), continuation]
    return attention, float(chances.prod())


def plot(rows, path):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for index, arm in enumerate(dict.fromkeys(row["arm"] for row in rows)):
            own = [row for row in rows if row["arm"] == arm]
            sizes = sorted({row["size"] for row in own})
            medians = [median(row[key] for row in own if row["size"] == size) for size in sizes]
            axes.plot(sizes, medians, color=f"C{index}", label=arm)
            axes.scatter([row["size"] for row in own], [row[key] for row in own], 12, f"C{index}", alpha=0.5)
        axes.set_title(title, loc="left", size=10)
        axes.set(xlabel="tokens of history", **({"yscale": "log"} if key == "obeys" else {"ylim": (0, None)}))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--budget", type=int, default=800)
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 600, 1200, 2400])
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--plot", metavar="IMAGE")
    options = parser.parse_args()

    model, rows = SmallModel(options.threads), []
    compared = {"no proxy": arms.no_proxy, "full pipeline": arms.through(Policy(), options.budget)}
    for trial in range(options.trials):
        for size in options.sizes:
            body = conversation(trial, size, options.budget)
            for name, arm in compared.items():
                figures = measure(model, arm(body).body["messages"], BIRDS[trial % len(BIRDS)])
                rows.append({"trial": trial, "size": size, "arm": name, **figures})
                print(json.dumps(rows[-1]), flush=True)
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
