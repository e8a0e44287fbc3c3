"""The models that a run may ask. A plan is untrusted, so it can name only those that its user has configured."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeAlias

from pacc_runtime.errors import ModelError, UsageError
from pacc_runtime.models.protocol import Model
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json

if TYPE_CHECKING:
    from pacc_runtime.models.openai_model import OpenAIModel

ModelSource: TypeAlias = str | Model
Settings: TypeAlias = dict[str, Json]


def _openai_model() -> "type[OpenAIModel]":
    """Imported on first use, since most runs have no model."""
    from pacc_runtime.models.openai_model import OpenAIModel

    return OpenAIModel


class Models:
    def __init__(
        self,
        default: ModelSource | None,
        named: Mapping[str, ModelSource] | None = None,
        base_url: str | None = None,
    ) -> None:
        self._base_url = base_url
        self._made: list[OpenAIModel] = []
        self._named = {name: self._make(source) for name, source in (named or {}).items()}
        self._given_default = default
        # Why a model that the run began with cannot be rebuilt, by the names that a plan may know it by.
        self._lacking: dict[str | None, str] = {}
        default = default or os.environ.get("PACC_MODEL", "").strip() or None
        self._default = None if default is None else self.resolve(default)

    def restore(self, stored: dict[str, Json], complete: Callable[[Settings], Settings] = dict) -> None:
        """Take on the models that a run began with, except where the user has given others.

        `complete` adds to a model's settings what was not stored.
        """
        default = stored["default"]
        # A new `base_url` stands for the default model's server. Another server's key must not be sent there.
        old_url = default and default["base_url"]
        adopted = {
            name: self._adopt(name, settings, complete, moves=old_url in (None, settings["base_url"]))
            for name, settings in stored["named"].items()
        }
        self._named = {name: model for name, model in adopted.items() if model} | self._named
        if self._given_default is None and default is not None:
            self._default = self._adopt(None, default, complete, moves=True)
        elif isinstance(self._given_default, str) and self._given_default in self._named:
            self._default = self._named[self._given_default]
        elif isinstance(self._given_default, str) and self._given_default in adopted:
            self._default, self._lacking[None] = None, self._lacking[self._given_default]

    def lack(self, name: str | None, settings: Settings, reason: str) -> None:
        """Note why a run's model is not here, for `absence` to say. No other model takes its place."""
        self._lacking[name] = self._lacking[settings["name"]] = reason
        if name is None:
            self._default = None

    def settings(self) -> dict[str, Json]:
        """What a journal keeps. A model of the user's own class cannot be kept, and is passed to `resume` again."""
        named = {
            name: model.settings()
            for name, model in self._named.items()
            if isinstance(model, _openai_model())
        }
        default = self._default
        return {
            "default": default.settings()
            if default is not None and isinstance(default, _openai_model())
            else None,
            "named": named,
        }

    def resolve(self, source: ModelSource) -> Model:
        """What the user named: a configured model, or else one of that name on the default server."""
        return (
            self._named[source] if isinstance(source, str) and source in self._named else self._make(source)
        )

    def add(self, name: str, model: Model) -> None:
        self._named[name] = model

    def names(self) -> list[str | None]:
        """What a plan may name, with None if there is a default."""
        known = dict.fromkeys(name for name, _ in self._known() if not name.startswith(":"))
        return [*known, *([None] if self._default is not None else [])]

    def find(self, name: str | None) -> Model | None:
        """What a plan named. Conductor writes `provider/model`."""
        if name is None:
            return self._default
        for spelling in (name, name.partition("/")[2]):
            if found := next((model for known, model in self._known() if known == spelling), None):
                return found
        return None

    def __getitem__(self, name: str | None) -> Model:
        if (model := self.find(name)) is None:
            raise ModelError(self.absence(name))
        return model

    def absence(self, name: str | None) -> str:
        if reason := self._lacking.get(name) or (name and self._lacking.get(name.partition("/")[2])):
            return reason
        if name is None:
            return "This needs a model, and none is set. Pass `--model` (in Python, `model=`), or set PACC_MODEL."
        known = dict.fromkeys(known for known, _ in self._known() if not known.startswith(":"))
        return f"The model `{name}` is not configured.{suggestion(name, known, 'configured models')}"

    async def aclose(self) -> None:
        """Release the connections of the models that were made here. The user's own are theirs to close."""
        for model in self._made:
            await model.aclose()

    def _known(self) -> Iterator[tuple[str, Model]]:
        yield from self._named.items()
        for model in (self._default, *self._named.values()):
            if model is not None and isinstance(name := getattr(model, "name", None), str):
                yield name, model

    def _make(self, source: ModelSource) -> Model:
        if isinstance(source, str):
            self._made.append(_openai_model()(source, base_url=self._base_url))
            return self._made[-1]
        if not isinstance(source, Model):
            kind = type(source).__name__
            raise UsageError(
                f"A model is a name, or an object with `async def complete(request)`, and not a {kind}."
            )
        return source

    def _adopt(
        self, name: str | None, settings: Settings, complete: Callable[[Settings], Settings], *, moves: bool
    ) -> Model | None:
        from pacc_runtime.models.extras import lack_in, settings_at

        if moves and self._base_url:
            settings = settings_at(self._base_url, settings)
        if lack_in(settings) and (lack := lack_in(settings := complete(settings))):
            self.lack(name, settings, f"{lack} Supply it, or resume in Python and pass the model again.")
            return None
        self._made.append(_openai_model().from_settings(settings))
        return self._made[-1]
