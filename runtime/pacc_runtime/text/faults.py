"""The error that every reader of text raises."""

from typing import Literal, TypeAlias

from pacc_runtime.errors import PaccError

Code: TypeAlias = Literal["syntax", "truncated", "limit", "no-plan", "invalid-plan"]


class ReadError(PaccError):
    """Text could not be read. `offset` counts characters from its start; the message names no place."""

    def __init__(self, message: str, offset: int = 0, code: Code = "syntax") -> None:
        super().__init__(message, offset, code)
        self.message = message
        self.offset = offset
        self.code = code

    def __str__(self) -> str:
        return self.message
