"""The verdict of a regex guardrail: a pure function of the strings as they are, never as escaped JSON."""

import re
from collections.abc import Iterator

from pacc_runtime.tools.faults import spell_path
from pacc_runtime.values import Json, dump


def regex_verdict(options: dict[str, Json], subject: Json) -> Json:
    """Judge the arguments or the result by a regex guardrail's `options`."""
    matcher = _Matcher(options)
    error = matcher.first_fault(subject)
    if error is None:
        return {"ok": True, "error": ""}
    verdict = {"ok": False, "error": options.get("message") or error}
    replacement = options.get("replacement")
    if replacement is not None and matcher.blocks:
        fixed = matcher.fix(subject, replacement)
        # Cutting a match out can join its neighbours into a new one. A stand-in may itself match.
        if not matcher.lost_a_key and (matcher.match(replacement) or matcher.first_fault(fixed) is None):
            verdict["replacement"] = fixed
    return verdict


class _Matcher:
    def __init__(self, options: dict[str, Json]) -> None:
        self.patterns = [re.compile(pattern) for pattern in options["patterns"]]
        self.blocks = options.get("mode", "block") == "block"
        self.fields = options.get("fields")
        # Outer keys are data in a result, but among arguments they are the tool's own parameter names.
        self.outer_keys_are_names = bool(self.fields) or options.get("on") == "arguments"
        self.lost_a_key = False

    def match(self, text: str) -> re.Pattern[str] | None:
        return next((pattern for pattern in self.patterns if pattern.search(text)), None)

    def first_fault(self, subject: Json) -> str | None:
        path: list[str | int] = []
        for text in self._outer_texts(subject, path):
            pattern = self.match(text)
            if (pattern is not None) == self.blocks:
                where = f"`{spell_path(path)}`" if path else "The value"
                if pattern:
                    return f"{where} holds text that matches the blocked pattern `{pattern.pattern}`."
                allowed = ", ".join(f"`{each.pattern}`" for each in self.patterns)
                return f"{where} matches none of the allowed patterns: {allowed}."
        return None

    def fix(self, subject: Json, replacement: str) -> Json:
        if type(subject) is dict and self.outer_keys_are_names:
            return subject | {name: self._fix(subject[name], replacement) for name in self._names(subject)}
        return self._fix(subject, replacement)

    def _names(self, subject: dict[str, Json]) -> list[str]:
        return [name for name in self.fields or subject if name in subject]

    def _text(self, value: Json) -> str | None:
        if type(value) is str:
            return value
        # Whoever names a field means all of it, so a card number cannot slip by as an integer.
        return dump(value) if self.fields and type(value) in (int, float) else None

    def _outer_texts(self, subject: Json, path: list[str | int]) -> Iterator[str]:
        if type(subject) is dict and self.outer_keys_are_names:
            for name in self._names(subject):
                path[:] = [name]
                yield from self._texts(subject[name], path)
        else:
            yield from self._texts(subject, path)

    def _texts(self, value: Json, path: list[str | int]) -> Iterator[str]:
        """Each text in the value. While one is out, `path` leads to it."""
        if type(value) is dict or type(value) is list:
            if type(value) is dict and self.blocks:
                yield from value
            for key, item in value.items() if type(value) is dict else enumerate(value):
                path.append(key)
                yield from self._texts(item, path)
                path.pop()
        elif (text := self._text(value)) is not None:
            yield text

    def _fix(self, value: Json, replacement: str) -> Json:
        if type(value) is list:
            return [self._fix(item, replacement) for item in value]
        if type(value) is dict:
            fixed = {self._fix(key, replacement): self._fix(item, replacement) for key, item in value.items()}
            self.lost_a_key |= len(fixed) < len(value)
            return fixed
        text = self._text(value)
        if text is None or not self.match(text):
            return value
        for pattern in self.patterns:
            text = pattern.sub(lambda _: replacement, text)
        return text
