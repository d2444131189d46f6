"""Every config key with its parser, and checking a table against them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from watchdogd.config import values
from watchdogd.config.values import Parser, choice, duration, list_of, positive_duration
from watchdogd.core.text import clip


class AnyName(NamedTuple):
    """A table whose keys the user chooses."""

    parser: Parser
    fold_case: bool = False


Schema = Mapping[str, Any]

_ACTION = choice("report", "cancel", "resend")
RULES: Schema = {
    "budgets": {
        "idle": positive_duration,
        "first_output": positive_duration,
        "orphaned": duration,
        "slow_call": positive_duration,
        "no_progress": positive_duration,
        "linger": duration,
        "calls": AnyName(positive_duration, fold_case=True),
    },
    "policy": {
        "stuck": _ACTION,
        "orphaned": _ACTION,
        "failed": choice("report", "resend"),
        "blocked_owner": choice("report", "terminate"),
        "act_after": duration,
        "max_actions": values.whole_number(0),
    },
    "resend": {
        "tools": values.tools,
        "api_key_file": values.path,
        "prompt": values.text,
        "sandbox": values.boolean,
        "auto_review": values.boolean,
        "dirs": list_of(values.path),
        "setting_sources": values.setting_sources,
        "disallowed_tools": values.tool_names,
        "mcp_servers": AnyName(values.mcp_server),
        "beside_owner": values.boolean,
        "wait": duration,
        "attempts": values.whole_number(0),
        "backoff": duration,
        "max_backoff": duration,
        "capacity_span": duration,
        "cooldown": duration,
        "max_duration": positive_duration,
        "concurrency": values.whole_number(1),
    },
}
TOP: Schema = {
    "stores": list_of(values.path),
    "state_dir": values.path,
    "poll": positive_duration,
    "lookback": positive_duration,
    "keep_history": positive_duration,
    "bridge_timeout": positive_duration,
    "listen": values.address,
    **RULES,
    "errors": {"transient": list_of(values.phrase), "permanent": list_of(values.phrase)},
    "notify": {"urls": list_of(values.text), "command": values.command, "details": values.boolean},
}
WORKSPACE: Schema = {"path": values.path, **RULES}
# A wrong value under these keys may be a secret, so it is not repeated in the message.
_PRIVATE = ("notify.", "resend.api_key_file", "resend.mcp_servers")


def keys(schema: Schema, prefix: str = "") -> list[str]:
    found = []
    for name, kind in schema.items():
        found += keys(kind, f"{prefix}{name}.") if isinstance(kind, dict) else [prefix + name]
    return found


class Checker:
    """Parses tables, keeping what is right and listing what is wrong."""

    def __init__(self) -> None:
        self.mistakes: list[str] = []

    def check(self, table: Mapping[str, Any], schema: Schema, where: str) -> dict[str, Any]:
        return self._table(table, schema, schema, where, "")

    def _table(
        self, table: Mapping[str, Any], schema: Schema, root: Schema, where: str, prefix: str
    ) -> dict[str, Any]:
        parsed: dict[str, Any] = {}
        for name, value in table.items():
            key, kind = prefix + name, schema.get(name)
            if kind is None:
                self.mistakes.append(f"{where}: {key}: unknown key{_hint(key, root)}")
            elif not isinstance(kind, dict | AnyName):
                parsed |= self._value(name, value, kind, where, key)
            elif not isinstance(value, dict):
                example = next(iter(kind)) if isinstance(kind, dict) else "NAME"
                self.mistakes.append(f"{where}: {key}: expected a table, as in {key}.{example} = …")
            elif isinstance(kind, dict):
                parsed[name] = self._table(value, kind, root, where, f"{key}.")
            else:
                parsed[name] = {}
                for entry, each in value.items():
                    folded = entry.lower() if kind.fold_case else entry
                    parsed[name] |= self._value(folded, each, kind.parser, where, f"{key}.{entry}")
        return parsed

    def _value(self, name: str, value: Any, parser: Parser, where: str, key: str) -> dict[str, Any]:
        try:
            return {name: parser(value)}
        except ValueError as error:
            shown = isinstance(value, str | float) or (
                isinstance(value, int) and abs(value) < 10**9
            )
            typed = f" = {clip(repr(value), 60)}" if shown and not key.startswith(_PRIVATE) else ""
            self.mistakes.append(f"{where}: {key}{typed}: {error}")
            return {}


def _hint(key: str, schema: Schema) -> str:
    known = keys(schema)
    leaf = key.rpartition(".")[2].lower().replace("-", "_")
    elsewhere = [name for name in known if name.rpartition(".")[2] == leaf]
    leaves = {name.rpartition(".")[2]: name for name in known}
    guess = (
        " or ".join(elsewhere)
        or values.nearest(key, [*known, *schema, "workspace"])
        or leaves.get(values.nearest(leaf, leaves) or "")
    )
    return f"; did you mean {guess}?" if guess else "; `watchdogd init config -` lists them all"
