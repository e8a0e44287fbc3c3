"""`pacc.toml`, read and checked. A `Config`'s paths are absolute, and it holds no API key.

An unknown key is an error, since ignoring a misspelt limit or approval would lift it.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import attrs

from pacc.config.sources import PACKS, PACKS_WITH_SETTINGS, is_module_name
from pacc.config.tables import (
    FLAG,
    NAME,
    NAMES,
    PATH,
    TABLE,
    TEXT,
    URL,
    VARIABLE,
    Table,
    absolute,
    read_overrides,
    read_text,
)
from pacc_runtime.errors import UsageError
from pacc_runtime.models.extras import API_OPTIONS, EXTRAS, Extras, settings_at
from pacc_runtime.options import (
    LINE,
    MODEL_LIMITS,
    NOT_A_URL,
    ON_UNTRUSTED,
    RUN_LIMITS,
    OnUntrusted,
    count,
    is_url,
    one_of,
)

if TYPE_CHECKING:
    from pacc.config.apis import ApiEntry
    from pacc.config.servers import ServerEntry
    from pacc.engine.options import RunOptions

_FILE_NAME = "pacc.toml"
_TABLES = (
    "mcpServers",
    "openapi",
    "overrides",
    "models",
    "limits",
    "agent",
    "temporal",
    "policy",
    *PACKS_WITH_SETTINGS,
)
_MODEL_NAME = LINE.worded("a model's name in quotes, with no invisible characters")
_SINGLE = {
    "model": _MODEL_NAME,
    "base_url": URL,
    "journal": PATH,
    "workdir": PATH,
    "engine": one_of("local", "temporal"),
    "on_untrusted": ON_UNTRUSTED,
}
_TOP = {"tools": NAMES, **_SINGLE, **dict.fromkeys(_TABLES, TABLE)}
_MODEL = {
    "name": _MODEL_NAME,
    "base_url": URL,
    "api_key_env": VARIABLE,
    **MODEL_LIMITS,
    **API_OPTIONS,
    **EXTRAS,
}
_AGENT = {
    "planner_model": _MODEL_NAME,
    "verifier_model": _MODEL_NAME,
    "fallback_model": _MODEL_NAME,
    "form": one_of("auto", "constrained", "json", "plan"),
    "max_repairs": count(0),
    "max_replans": count(0),
    "max_rounds": count(0),
    "verify": one_of("off", "final", "steps"),
    "fallback": FLAG,
    "fallback_max_turns": count(1),
    "instructions": TEXT,
    "prompts": PATH,
}
_TEMPORAL = {
    "address": NAME,
    "namespace": NAME,
    "task_queue": NAME,
    "tls": FLAG,
    "tls_ca": PATH,
    "tls_cert": PATH,
    "tls_key": PATH,
    "api_key_env": VARIABLE,
    "store": NAME,
    "routes": TABLE,
}
_POLICY = {"max_model_calls": count(0), "max_calls": TABLE}

_SYNTAX_HINTS = (
    (r"^\s*```", "Remove the code fence around it."),
    ("[“”‘’]", 'The line has curly quotes: use straight ones, `"`.'),
    ("[\xa0\u2000-\u200b\u3000]", "The line has a special space character: use a plain space."),
    (r'"[^"]*\\', "Write a path with backslashes in single quotes, as in `'C:\\tools'`."),
    (r"=\s*(True|False)\b", "Write `true` and `false` in lower case."),
    (r"^\s*[\w-]+\s*:", "Write `key = value`, with no colon."),
    (r"=\s*(?!true|false)[A-Za-z./~$]", "Text needs quotes."),
)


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
    # None if the file names no tools, servers or APIs.
    tools: tuple[str, ...] | None = None
    servers: "tuple[ServerEntry, ...]" = ()
    # The settings of OpenAPI files. The files themselves are among `tools`.
    apis: "tuple[ApiEntry, ...]" = attrs.field(default=(), repr=False)
    # Options of `@tool`, by tool.
    overrides: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    # The settings of `http` and `shell`, by pack.
    packs: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict, repr=False)
    model: str | None = None
    base_url: str | None = None
    # Arguments of `OpenAIModel`, by the name that plans use.
    models: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict, repr=False)
    journal: str | None = None
    workdir: str | None = None
    engine: str | None = None
    on_untrusted: OnUntrusted | None = None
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
            url = (name == model and base_url) or settings.get("base_url", shared_url)
            models[name] = OpenAIModel(**self._model_at(name, url))
        chosen = {"model": model, "models": models or None, "base_url": shared_url}
        options = {**chosen, "journal": self.journal, "workdir": self.workdir, **self.limits}
        options["on_untrusted"] = self.on_untrusted
        return cast("RunOptions", {name: value for name, value in options.items() if value is not None})

    def restored(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """A run's settings of a model, with the text that was not stored, if this file still has that model."""
        for name in self.models:
            settings = self._model_at(name, stored["base_url"])
            extras = Extras.copied(settings.get("headers"), settings.get("extra_body"))
            known = {option: stored[option] for option in EXTRAS if option in stored}
            if settings["name"] == stored["name"] and extras.stored() == known:
                return {**stored, **attrs.asdict(extras)}
        return dict(stored)

    def _model_at(self, name: str, url: str | None) -> dict[str, Any]:
        written = {"name": name, "base_url": self.base_url, **self.models[name]}
        return settings_at(url, written) if url else written


def load_config(path: str | os.PathLike[str] = _FILE_NAME) -> Config:
    """Read a configuration file. Raises `UsageError`, which names the key at fault."""
    return _read_config(Path(path))


def find_config(folder: str | os.PathLike[str] = ".") -> Config:
    """The folder's `pacc.toml`, or else the empty configuration. No other folder is searched."""
    path = Path(folder, _FILE_NAME)
    return load_config(path) if os.path.lexists(path) else Config()


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _read_config(path: Path) -> Config:
    # Imported on first use, like `tomllib`: many runs have no configuration.
    from pacc.config.apis import read_apis
    from pacc.config.servers import read_servers

    top = Table(_parse(path), path)
    _refuse_keys(top)
    _refuse_misplaced(top)
    if is_url(top.values.get("journal")):
        top.fail("journal", NOT_A_URL)
    values = top.checked(_TOP)
    apis = read_apis(top.child("openapi"))
    tools = (*(_source(top, name) for name in values.get("tools", ())), *(str(api.file) for api in apis))
    return Config(
        path=absolute(path),
        tools=tools if values.keys() & {"tools", "mcpServers", "openapi"} else None,
        apis=apis,
        servers=read_servers(top.child("mcpServers")),
        overrides=read_overrides(top.child("overrides")),
        packs={pack: values[pack] for pack in PACKS_WITH_SETTINGS if pack in values},
        models={name: _model(table) for name, table in top.child("models").children().items()},
        limits=top.child("limits").checked(RUN_LIMITS),
        agent=top.child("agent").checked(_AGENT),
        temporal=_temporal(top.child("temporal")),
        policy=_policy(top.child("policy")),
        **{key: values[key] for key in _SINGLE if key in values},
    )


def _parse(path: Path) -> dict[str, Any]:
    import tomllib

    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"`{path}` is nested too deeply.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        hint = next((f" {hint}" for pattern, hint in _SYNTAX_HINTS if re.search(pattern, line[:1000])), "")
        raise UsageError(f"`{path}` is not valid TOML: {error}.{hint}") from None


def _refuse_keys(top: Table) -> None:
    for table in (top, top.child("temporal"), *top.child("models").children().values()):
        if "api_key" in table.values:
            advice = "Set OPENAI_API_KEY" if table is top else "Name its variable in `api_key_env`"
            table.fail("api_key", f"is refused, since a key does not belong in a file. {advice}.")


def _refuse_misplaced(top: Table) -> None:
    """In TOML, a key belongs to the last heading above it."""
    for key in top.values.keys() & RUN_LIMITS.keys():
        top.fail(key, "belongs under the heading `[limits]`.")
    for heading in ("limits", "agent", "temporal", "policy"):
        table = top.child(heading)
        for key in table.values.keys() & {"tools", *_SINGLE}:
            table.fail(key, "is not a setting. Move it to the top of the file, above the first heading.")


def _source(top: Table, name: str) -> str:
    if name.lower().endswith(".toml"):
        top.fail("tools", f"names `{name}`, but one configuration cannot include another.")
    if name in PACKS:
        return name
    if not is_module_name(name):
        return top.path(name)
    stem = top.path(name.replace(".", os.sep))
    beside = (top.path(name), f"{stem}.py", os.path.join(stem, "__init__.py"))
    return next(filter(os.path.isfile, beside), name)


def _model(table: Table) -> dict[str, Any]:
    for key, value in table.values.items():
        if isinstance(value, dict) and key not in _MODEL:
            table.fail(key, f'is not a setting. A name with a dot needs quotes: `"{table.keys[-1]}.{key}"`.')
    return table.checked(_MODEL)


def _temporal(table: Table) -> dict[str, Any]:
    table.child("routes").each(NAME)
    settings = table.checked(_TEMPORAL)
    if "store" in settings and "://" not in settings["store"]:
        settings["store"] = table.path(settings["store"])
    return settings


def _policy(table: Table) -> Policy:
    return Policy(
        max_model_calls=table.checked(_POLICY).get("max_model_calls"),
        max_calls=table.child("max_calls").each(count(0)),
    )
