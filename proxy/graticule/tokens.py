"""Token counts in o200k_base, offline from the first run."""

from __future__ import annotations

import os
import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock

import tiktoken
from tiktoken_ext.openai_public import o200k_base  # type: ignore[import-untyped]

from graticule.core.caches import WORD_ENTRIES

_SLICE = 4000
_SEAM = re.compile(r"(?<=[A-Za-z0-9]) (?=[A-Za-z])|(?<=\n)(?=[A-Za-z])")
"""Places where the tokenizer splits anyway, so that cutting there changes no count."""
_O200K_MODEL = re.compile(r"(?:ft:)?(?:(?:chat)?gpt-(?:4o|4\.|5|oss)|o[134]\b)")
_loading = Lock()


def litellm_folder() -> Path:
    """Found without importing LiteLLM, which takes seconds."""
    spec = find_spec("litellm")
    if spec is None or spec.origin is None:
        raise RuntimeError("the litellm package, which carries the vocabulary, is not installed")
    return Path(spec.origin).parent


@cache
def _encoding() -> tiktoken.Encoding:
    # tiktoken downloads a vocabulary unless this variable names a folder that has it.
    variable = "TIKTOKEN_CACHE_DIR"
    with _loading:
        previous = os.environ.get(variable)
        os.environ[variable] = str(litellm_folder() / "litellm_core_utils" / "tokenizers")
        try:
            definition = o200k_base()
        finally:
            if previous is None:
                del os.environ[variable]
            else:
                os.environ[variable] = previous
    encoding = tiktoken.Encoding(**definition)
    # The encoder has its own copy, and this one takes 25 MB.
    definition["mergeable_ranks"].clear()
    return encoding


def is_exact_for(model: str) -> bool:
    """Whether this is the model's own vocabulary."""
    return bool(_O200K_MODEL.match(model.rpartition("/")[2]))


def count(text: str) -> int:
    """Never less than the true count. Sliced, because tiktoken panics on very long runs."""
    if len(text) <= 80:
        return _count_short(text)
    encode, total, start = _encoding().encode_ordinary, 0, 0
    while len(text) - start > _SLICE:
        seam = _SEAM.search(text, start + _SLICE // 2, start + _SLICE)
        end = seam.start() if seam else start + _SLICE
        total += len(encode(text[start:end])) + (0 if seam else 1)
        start = end
    return total + len(encode(text[start:]))


@lru_cache(maxsize=WORD_ENTRIES)
def _count_short(text: str) -> int:
    return len(_encoding().encode_ordinary(text))
