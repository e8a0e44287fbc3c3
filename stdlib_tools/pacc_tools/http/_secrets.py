"""Takes secrets out of whatever a server sends back, in the spellings in which servers echo them."""

import base64
import html
import re
from collections.abc import Iterable, Iterator
from typing import Any

HIDDEN = "[secret]"
# Shorter text turns up by chance, and hiding it would garble results.
SHORTEST_SECRET = 4
_SHORTEST_ENCODED = 8


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets for form in (secret, *_in_base64(secret))}
        # The longest first, since one secret may hold another.
        patterns = ["".join(map(_spellings, form)) for form in sorted(forms, key=len, reverse=True)]
        self._pattern = re.compile("|".join(patterns), re.IGNORECASE) if patterns else None

    def text(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text) if self._pattern else text

    def value(self, value: Any) -> Any:
        if self._pattern is None:
            return value
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return HIDDEN if type(value) in (int, float) and self._pattern.search(str(value)) else value


def _spellings(character: str) -> str:
    """A character as itself, or escaped for a URL, JSON or HTML."""
    if character.isalnum():
        return character
    code = ord(character)
    plain = {character, f"\\{character}", html.escape(character), "+" if character == " " else character}
    escaped = f"%(?:25)?{code:02x}", rf"\\u{code:04x}", f"&#0*{code};", f"&#x0*{code:x};"
    return f"(?:{'|'.join((*escaped, *map(re.escape, sorted(plain, key=len, reverse=True))))})"


def _in_base64(secret: str) -> Iterator[str]:
    """For each of the three places where it can start in a longer text, the characters that it alone decides."""
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + secret.encode()).decode()
        core = encoded[(before * 8 + 5) // 6 : (before + len(secret)) * 8 // 6]
        if len(core) >= _SHORTEST_ENCODED:
            yield core
            yield core.replace("+", "-").replace("/", "_")
