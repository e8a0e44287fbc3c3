"""The tokens of a reply, in whichever way its server spells them, and what they reveal about the prompt."""

import re

import attrs

from pacc_runtime.models.protocol import ModelReply, ModelRequest
from pacc_runtime.values import Json, as_text

_CACHED = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_cache_hit_tokens",
    "cache_read_input_tokens",
    "cached_tokens",
)
_BYTES_PER_TOKEN = 4
_TOKENS_PER_MEDIA_PART = 1000

# Tokenizers split text at least this finely: words, three digits, three CJK characters, runs of punctuation.
# A word is not `\w+`, which would end at each vowel sign of Hindi or Thai.
# It is slow to compile, so that is left to its first use.
_PIECE = r"[^\s\x00-@\[-`{-\x7f\u3040-\ud7af]{1,32}|[0-9]{1,3}|[\u3040-\ud7af]{1,3}|[!-/:-@\[-`{-~]{2,}"
# A count must fall this far below the pieces before the prompt is taken to be cut.
_CUT_SHARE = 0.9
# A shorter prompt fits any context, and a lower count is a proxy's placeholder.
_FEWEST_PIECES = 1200
_LOWEST_COUNT = 64


def with_usage(reply: ModelReply, usage: Json, request: ModelRequest, model: str) -> ModelReply:
    """The reply with its counts, and with a warning if they are estimates or show that the prompt was cut."""

    def count(*paths: str) -> int:
        return next(filter(None, (_count(usage, path) for path in paths)), 0)

    cached = count(*_CACHED)
    # Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
    read = count("prompt_tokens") or (
        count("input_tokens") + count("cache_read_input_tokens") + count("cache_creation_input_tokens")
    )
    if cached > read:
        read += cached
    written, total = count("completion_tokens", "output_tokens"), count("total_tokens")
    if read:
        # Some servers count a model's thinking in the total alone.
        written = max(written, total - read)

    warnings = list(reply.warnings)
    texts, _ = _contents(request)
    if not (read or total):
        read = estimate_input(request)
        written = written or estimate(reply.text, reply.tool_calls, reply.state)
        message = (
            f"The server of `{model}` does not count tokens, so they are estimated from the text's length."
        )
        warnings.append({"code": "tokens-estimated", "message": message})
    elif read >= _LOWEST_COUNT and (pieces := _pieces(texts)) > max(_FEWEST_PIECES, read / _CUT_SHARE):
        message = (
            f"The server of `{model}` read {read:,} tokens of a prompt of at least {pieces:,}, so the model "
            "saw only part of it. Send less, or enlarge the server's context (in Ollama, `OLLAMA_CONTEXT_LENGTH`)."
        )
        warnings.append({"code": "prompt-cut", "message": message})
    return attrs.evolve(
        reply,
        tokens=max(total, read + written),
        input_tokens=read,
        cached_tokens=cached,
        output_tokens=written,
        warnings=warnings,
    )


def has_media(request: ModelRequest) -> bool:
    return _contents(request)[1] > 0


def _count(value: Json, path: str) -> int:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return int(value) if type(value) in (int, float) and 0 < value < 2**53 else 0


def _contents(request: ModelRequest) -> tuple[list[str], int]:
    """The texts of a request's messages, and the number of its media parts."""
    texts, media = [], 0
    for message in request.messages:
        content = message.get("content")
        for part in content if isinstance(content, list) else [content]:
            match part:
                case (str() as text) | {"text": str() as text}:
                    texts.append(text)
                case dict():
                    media += 1
        texts += [as_text(call["function"]["arguments"]) for call in message.get("tool_calls") or ()]
    return texts, media


def estimate_input(request: ModelRequest) -> int:
    texts, media = _contents(request)
    return estimate(*texts, request.tools) + media * _TOKENS_PER_MEDIA_PART


def estimate(*values: Json) -> int:
    """The machine holds a token budget to this, so changing it needs a new format version."""
    size = sum(len(as_text(value).encode(errors="replace")) for value in values if value)
    return -(-size // _BYTES_PER_TOKEN)


def _pieces(texts: list[str]) -> int:
    return sum(re.subn(_PIECE, "", text)[1] for text in texts)
