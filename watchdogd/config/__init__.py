"""The file, the environment and the flags, made into one frozen `Settings`."""

from watchdogd.config.api_keys import resend_mistakes
from watchdogd.config.load import (
    Flags,
    config_path,
    load,
    load_what_is_right,
    overridden,
    state_dir,
)
from watchdogd.config.places import config_home
from watchdogd.config.warnings import warnings_about

__all__ = [
    "Flags",
    "config_home",
    "config_path",
    "load",
    "load_what_is_right",
    "overridden",
    "resend_mistakes",
    "state_dir",
    "warnings_about",
]
