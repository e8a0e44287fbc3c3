"""What a configuration file says, once it has been checked. Its paths are absolute, and it holds no key."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import attrs

if TYPE_CHECKING:
    from pacc.config.servers import ServerEntry
    from pacc.running.options import RunOptions

FILE_NAME = "pacc.toml"


@attrs.frozen(kw_only=True)
class Policy:
    """The most calls that a plan may be able to make."""

    max_model_calls: int | None = None
    # By tool.
    max_calls: Mapping[str, int] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Config:
    """A `pacc.toml`. Its tables hold only the keys that the file sets.

    It is a source of tools: `pacc.run(plan, tools=[config], **config.run_options())`.
    """

    # None for the empty configuration, which stands in where there is no file.
    path: Path | None = None
    # None if the file names neither tools nor servers.
    tools: tuple[str, ...] | None = None
    servers: "tuple[ServerEntry, ...]" = ()
    # Options of `@tool`, by tool.
    overrides: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    # The settings of `http` and `shell`, by pack.
    packs: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict, repr=False)
    model: str | None = None
    base_url: str | None = None
    # Arguments of `OpenAIModel`, by the name that plans use.
    models: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    journal: str | None = None
    workdir: str | None = None
    engine: str | None = None
    limits: Mapping[str, float] = attrs.Factory(dict)
    agent: Mapping[str, Any] = attrs.Factory(dict)
    temporal: Mapping[str, Any] = attrs.Factory(dict)
    policy: Policy = attrs.Factory(Policy)

    def run_options(self, *, model: str | None = None, base_url: str | None = None) -> "RunOptions":
        """The options of `pacc.run` that the file sets. The arguments beat the environment, which beats the file.

        A named model with a server of its own keeps it, unless it is the default one and `base_url` is given.
        """
        from pacc_runtime.models.openai_model import OpenAIModel

        model = model or _variable("PACC_MODEL") or self.model
        shared_url = base_url or _variable("OPENAI_BASE_URL") or self.base_url
        models = {}
        for name, settings in self.models.items():
            moved = {"base_url": base_url} if base_url and name == model else {}
            models[name] = OpenAIModel(**{"name": name, "base_url": shared_url, **settings, **moved})
        chosen = {"model": model, "models": models or None, "base_url": shared_url}
        options = {**chosen, "journal": self.journal, "workdir": self.workdir, **self.limits}
        return cast("RunOptions", {name: value for name, value in options.items() if value is not None})


def load_config(path: str | os.PathLike[str] = FILE_NAME) -> Config:
    """Read a configuration file. Raises `UsageError`, which names the key at fault."""
    from pacc.config.reading import read_config

    return read_config(Path(path))


def find_config(folder: str | os.PathLike[str] = ".") -> Config:
    """The folder's `pacc.toml`, or else the empty configuration. No other folder is searched."""
    path = Path(folder, FILE_NAME)
    return load_config(path) if os.path.lexists(path) else Config()


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
