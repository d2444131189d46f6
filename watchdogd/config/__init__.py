"""The file, the environment and the flags, made into one frozen `Settings`."""

from watchdogd.config.load import (
    Flags,
    config_home,
    config_path,
    load,
    load_what_is_right,
    resend_mistakes,
    state_dir,
    warnings_about,
)

__all__ = [
    "Flags",
    "config_home",
    "config_path",
    "load",
    "load_what_is_right",
    "resend_mistakes",
    "state_dir",
    "warnings_about",
]
