"""`watchdogd init`: writing out the files that ship with the package."""

import json
import os
import shlex
from pathlib import Path

from watchdogd import config
from watchdogd.cli import options
from watchdogd.cli.output import streams
from watchdogd.config.template import template
from watchdogd.core.errors import UsageError, WatchdogError
from watchdogd.core.text import printable
from watchdogd.modes import attach
from watchdogd.modes.setup.service import installed_command
from watchdogd.modes.setup.systemd import command_line, shipped_unit, user_units

PACKAGE = Path(__file__).parents[2]


def init(what: str, path: str | None, *, system: bool, timer: bool, lang: str | None) -> None:
    if (what != "systemd" and (system or timer)) or (what != "guard" and lang):
        raise UsageError(
            "--system and --timer go with `init systemd`, and --lang with `init guard`."
        )
    if what == "config":
        target = _file(path or config.config_path(options.flags()), "config.toml")
        files = {target: template()}
        steps = ["Edit it, then check it with `watchdogd doctor`."]
    elif what == "attach":
        files, steps = _attach(path)
    elif what == "guard":
        files, steps = _guard(path, lang)
    else:
        files, steps = _units(path, system=system, timer=timer)

    if path == "-":
        streams.write("\n".join(files.values()).rstrip("\n"))
        return
    if what == "attach":
        # So that it can be run again, to see the variables.
        files = {file: text for file, text in files.items() if not _holds(file, text)}
    if existing := [str(file) for file in files if os.path.lexists(file)]:
        raise UsageError(
            f"{existing[0]} exists, and was left as it is. Move it away, or name another path."
        )
    for file, text in files.items():
        _create(file, text, 0o600 if what == "config" else 0o666)
        streams.write(printable(f"Wrote {file}"))
    for step in steps:
        streams.write(printable(step))


def _file(path: str, name: str) -> Path:
    return Path(path, name) if os.path.isdir(path) or path.endswith("/") else Path(path)


def _create(file: Path, text: str, mode: int) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as opened:
            opened.write(os.fsencode(text))
    except OSError as error:
        raise WatchdogError(
            f"Cannot write {file}: {error.strerror}. Name another path, or - to print it."
        ) from error


def _holds(file: Path, text: str) -> bool:
    return os.access(file, os.R_OK) and file.is_file() and file.read_bytes() == os.fsencode(text)


def _attach(path: str | None) -> tuple[dict[Path, str], list[str]]:
    file = _file(path or "./", "attach.cjs").absolute().with_suffix(".cjs")
    variables = {
        "NODE_OPTIONS": attach.node_flag(str(file)),
        "BUN_OPTIONS": attach.bun_flag(str(file)),
        "WATCHDOGD_STATE_DIR": config.state_dir(options.flags()),
    }
    quoted = {name: json.dumps(value, ensure_ascii=False) for name, value in variables.items()}
    in_unit = {name: f'"{name}={value[1:]}'.replace("%", "%%") for name, value in quoted.items()}
    steps = [
        "Start the program as the same user as watchdogd, with these variables.",
        "Only a program that runs on Bun needs BUN_OPTIONS.",
        "In a shell:",
        *(f"  export {name}={shlex.quote(value)}" for name, value in variables.items()),
        "In a systemd unit:",
        *(f"  Environment={assignment}" for assignment in in_unit.values()),
        "In a Dockerfile:",
        *(f"  ENV {name}={value}" for name, value in quoted.items()),
        "In a pod, under env:",
        *(f"  - {{ name: {name}, value: {value} }}" for name, value in quoted.items()),
    ]
    return {file: Path(attach.FILE).read_text()}, steps


def _guard(path: str | None, lang: str | None) -> tuple[dict[Path, str], list[str]]:
    by_ending = {
        ".mjs": "javascript",
        ".js": "javascript",
        ".ts": "typescript",
        ".mts": "typescript",
    }
    lang = lang or by_ending.get(Path(path or "").suffix, "python")
    if lang == "python":
        file = _file(path or "./", "guard.py")
        return {file: (PACKAGE / "guard.py").read_text()}, [
            f"Use it: from {file.stem} import guard, send"
        ]
    file = _file(path or "./", "guard.mjs").with_suffix(".mjs")
    files = {file: (PACKAGE / "guard.mjs").read_text()}
    if path != "-":
        files[file.with_suffix(".d.mts")] = (PACKAGE / "guard.d.mts").read_text()
    return files, [f'Use it: import {{ guard, send }} from "./{file.name}";']


def _units(path: str | None, *, system: bool, timer: bool) -> tuple[dict[Path, str], list[str]]:
    stem = "watchdogd" + ("-scan" if timer else "") + ("@" if system else "")
    names = [f"{stem}.service", *[f"{stem}.timer"] * timer]
    folder = Path(path) if path else Path("/etc/systemd/system") if system else user_units()
    files = {folder / name: shipped_unit(name) for name in names}
    control = "systemctl" if system else "systemctl --user"
    steps = [
        "Enable it, naming the user who owns the stores:" if system else "Enable it:",
        f"  {control} daemon-reload",
        f"  {control} enable --now {names[-1].replace('@', '@USER')}",
    ]
    if not system:
        steps.append("  loginctl enable-linger    # to keep it running after you log out")
    steps += [
        "Then attach each program, in its own unit:",
        f"  ExecStart={command_line(installed_command())} attach -- COMMAND",
    ]
    return files, steps
