"""`pacc.toml`: what it can say, and how it is read."""

from pacc.config.config import Config, Policy, find_config, load_config

__all__ = ["Config", "Policy", "find_config", "load_config"]
