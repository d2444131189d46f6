"""What makes a program load the attach file."""

import os
from collections.abc import Mapping

FILE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "attach.cjs")


def node_flag(file: str) -> str:
    """Quoted as Node reads NODE_OPTIONS."""
    if any(character in file for character in ' "\\'):
        file = '"' + file.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"--require {file}"


def attached(environment: Mapping[str, str], state_dir: str) -> dict[str, str]:
    options, flag = environment.get("NODE_OPTIONS", ""), node_flag(FILE)
    # First, so that it is there before any other preload can load the SDK.
    options = options if flag in options else f"{flag} {options}".strip()
    return {**environment, "NODE_OPTIONS": options, "WATCHDOGD_STATE_DIR": state_dir}
