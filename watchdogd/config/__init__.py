"""The file, the environment and the flags, made into one frozen `Settings`."""

from watchdogd.config.api_keys import resend_mistakes
from watchdogd.config.load import load, load_what_is_right, overridden
from watchdogd.config.warnings import warnings_about
from watchdogd.config_sources import Flags, config_home, config_path, state_dir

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
