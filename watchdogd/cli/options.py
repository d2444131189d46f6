"""The options that commands share. Each is accepted before or after the command's name."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from watchdogd import config
from watchdogd.config.presets import PRESETS
from watchdogd.core import values

F = TypeVar("F", bound=Callable[..., Any])

_GIVEN = "watchdogd.options"


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    """Every level's context shares `meta`, which is how an option may come at either."""
    given = context.meta.setdefault(_GIVEN, {})
    if isinstance(value, tuple):
        given[option.name] = given.get(option.name, ()) + value
    elif value not in (None, False):
        given[option.name] = value


def _option(*names: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*names, expose_value=False, callback=_remember, **settings)


_ANY_PATH = click.Path(readable=False)
_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "stores": _option("--store", "stores", multiple=True, type=_ANY_PATH,
        help="An index.db, a JSONL store, or a folder to search. Repeatable. [~/.cursor/projects]"),
    "workspaces": _option("--workspace", "workspaces", multiple=True, type=_ANY_PATH,
        help="Only the runs of this workspace. Repeatable."),
    "action": _option("--action", type=click.Choice(["report", "cancel", "resend"], False),
        help="What to do with a run that hangs or fails, whatever the config says."),
    "idle": _option("--idle", metavar="DURATION", help="Short for --set budgets.idle=DURATION."),
    "dry_run": _option("--dry-run", is_flag=True, help="Show what would be done, and do nothing."),
    "json": _option("--json", is_flag=True, help="Print JSON."),
    "config": _option("--config", type=_ANY_PATH, metavar="FILE",
        help="The config file. [~/.config/watchdogd/config.toml]"),
    "sets": _option("--set", "sets", multiple=True, metavar="KEY=VALUE",
        help="Set one config key. Repeatable."),
    "state_dir": _option("--state-dir", type=_ANY_PATH, metavar="DIR",
        help="The folder for watchdogd's own records. [~/.local/state/watchdogd]"),
    "listen": _option("--listen", metavar="[HOST:]PORT",
        help="Serve /metrics and /healthz from the daemon. With no HOST, to this machine only."),
}  # fmt: skip
ALL = tuple(_OPTIONS)
BASIC = ("json", "config", "sets", "state_dir")
READING = ("stores", "workspaces", "action", "idle", *BASIC)
ACTING = ("dry_run", *READING)


def shared(*names: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for name in reversed(ALL):
            command = _OPTIONS[name](command) if name in names else command
        return command

    return decorate


def preset(help: str) -> Callable[[F], F]:
    """`--for`. It is not accepted before the command's name, as `pause` has a `--for` too."""
    return _option("--for", "preset", type=click.Choice(list(PRESETS), False), help=help)


def _given() -> dict[str, Any]:
    return dict(click.get_current_context().meta.get(_GIVEN, {}))


def as_json() -> bool:
    return bool(_given().get("json"))


def flags() -> config.Flags:
    return config.Flags(**{name: value for name, value in _given().items() if name != "json"})


def _parsed_by(parser: Callable[[str], float]) -> Callable[..., float | None]:
    def callback(
        context: click.Context, option: click.Parameter, typed: str | None
    ) -> float | None:
        try:
            return None if typed is None else parser(typed)
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    return callback


duration, positive_duration = _parsed_by(values.duration), _parsed_by(values.positive_duration)
