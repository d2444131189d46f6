"""Finding the API key, which only our own resends need."""

import os
from contextlib import suppress
from dataclasses import replace

from watchdogd.config.settings import Settings
from watchdogd.config_sources import config_home, read_text
from watchdogd.core.settings import Resend

CREDENTIAL = "cursor-api-key"
KEY_VARIABLES = ("CURSOR_API_KEY", "GROK_BUILD_API_KEY")
"""The SDK takes a key from these, from 1.5 in any letter case."""


def keys_in_environment() -> list[str]:
    """The one that we use comes first."""
    names = (
        name for wanted in KEY_VARIABLES for name in sorted(os.environ) if name.upper() == wanted
    )
    return [key for name in names if (key := os.environ[name].strip())]


def user_key_file() -> str:
    """The user unit takes its credential from here."""
    return os.path.join(config_home(), "watchdogd", CREDENTIAL)


def _read_key(file: str | None) -> str:
    """Raises ValueError with the cause."""
    if file is None and (keys := keys_in_environment()):
        return keys[0]
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    path = file or (os.path.join(folder, CREDENTIAL) if folder else user_key_file())
    try:
        words = read_text(path).split() if file or os.path.exists(path) else []
    except ValueError as error:
        raise ValueError(f"resend.api_key_file cannot be read: {error}") from error
    if not words and file is None:
        raise ValueError(f"set CURSOR_API_KEY, resend.api_key_file or the credential {CREDENTIAL}")
    if len(words) != 1:
        raise ValueError("resend.api_key_file must hold the key and nothing else")
    return words[0]


def with_api_keys(settings: Settings) -> Settings:
    """Keys are read even where none is needed, so that every output can hide them."""
    keys: dict[str | None, str] = {}
    for file in {
        None,
        *(variant.resend.api_key_file for variant in settings.every_variant().values()),
    }:
        with suppress(ValueError):
            keys[file] = _read_key(file)
    return replace(settings, api_keys=keys, other_secrets=tuple(keys_in_environment()))


def key_mistake(file: str | None) -> str | None:
    try:
        _read_key(file)
    except ValueError as error:
        return f"a resend needs an API key: {error}"
    return None


def resend_mistakes(resend: Resend) -> list[str]:
    """What a resend by our own bridge lacks, with these settings."""
    mistakes = [*filter(None, [key_mistake(resend.api_key_file)])]
    if resend.tools is None:
        mistakes.append(
            "resend.tools: a resend needs this, because the SDK forgets an agent's "
            'restrictions; set it to a list of tool names, or "all"'
        )
    return mistakes
