"""What makes a program load the attach file."""

import os
from collections.abc import Iterator, Mapping, Sequence

FILE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "attach.cjs")


def node_flag(file: str) -> str:
    """Quoted as Node reads NODE_OPTIONS."""
    if any(character in file for character in ' "\\'):
        file = '"' + file.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"--require {file}"


def bun_flag(file: str) -> str:
    """Bun needs the equals sign, and any quotes around the whole."""
    return f'"--preload={file}"' if " " in file else f"--preload={file}"


def attached(environment: Mapping[str, str], state_dir: str) -> dict[str, str]:
    variables = {**environment, "WATCHDOGD_STATE_DIR": state_dir, "_WATCHDOGD_ATTACH": "1"}
    for name, flag in (("NODE_OPTIONS", node_flag(FILE)), ("BUN_OPTIONS", bun_flag(FILE))):
        options = environment.get(name, "")
        # First, so that it is there before any other preload can load the SDK.
        variables[name] = options if flag in options else f"{flag} {options}".strip()
    return variables


def known_faults(command: Sequence[str], state_dir: str) -> Iterator[str]:
    """What shows, before the command starts, that it will not be attached."""
    if os.path.basename(command[0]) == "deno":
        yield "The program will not be attached: watchdogd cannot enter Deno. Use Node or Bun."
    nearest = folder = os.path.join(state_dir, "attached")
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    is_anothers = os.path.isdir(folder) and os.stat(folder).st_uid != os.geteuid()
    if is_anothers or not os.path.isdir(nearest) or not os.access(nearest, os.W_OK):
        yield (
            f"The program will not be attached: it cannot write to {folder}. "
            "Mend that, or set WATCHDOGD_STATE_DIR to another folder."
        )
    if "--permission" in command and not any(
        FILE in word or word == "--allow-fs-read=*" for word in command
    ):
        yield (
            "Under --permission, Node must be allowed to read the attach file and to write to the "
            f"state folder: add --allow-fs-read={FILE} and --allow-fs-write={state_dir}."
        )
