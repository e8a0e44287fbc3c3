"""How a source of tools is spelled, on the command line, in a configuration and in a journal."""

DEFAULT_PACKS = ("files", "text", "math")
# These give their tools through `tools(settings)`.
PACKS_WITH_SETTINGS = ("http", "shell")
# Each is a module of `pacc_tools`, imported when it is asked for.
PACKS = (*DEFAULT_PACKS, "clock", "data", *PACKS_WITH_SETTINGS)

# Before the path of a configuration, whatever its suffix: its tools, its overrides and its packs' settings.
TOOLS_OF = "config:"
# The same, without its tools.
SETTINGS_OF = "settings:"

JSON_SUFFIXES = (".json", ".jsonc")
YAML_SUFFIXES = (".yaml", ".yml")
_FILE_SUFFIXES = (".py", ".plan", ".toml", *JSON_SUFFIXES, *YAML_SUFFIXES)


def is_module_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split(".")) and not name.lower().endswith(_FILE_SUFFIXES)
