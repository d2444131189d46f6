"""Where our files are by default."""

import os


def xdg(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return base if os.path.isabs(base) else os.path.expanduser(default)


def config_home() -> str:
    return xdg("XDG_CONFIG_HOME", "~/.config")
