"""Where the examples are, and a model to run them with."""

import json
import shutil
from pathlib import Path

from pacc import ModelReply

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy_example(name, folder):
    """A copy that a test may change, at the path that the example's README gives."""
    return shutil.copytree(EXAMPLES / name, folder / "examples" / name)


class AnsweringModel:
    """Answers with a function of the prompt: text as it is, and any other value as JSON."""

    def __init__(self, answer):
        self.prompts = []
        self._answer = answer

    async def complete(self, request):
        prompt = next(message["content"] for message in request.messages if message["role"] == "user")
        self.prompts.append(prompt)
        answer = self._answer(prompt)
        return ModelReply(answer if isinstance(answer, str) else json.dumps(answer))
