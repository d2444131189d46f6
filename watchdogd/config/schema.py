"""Checking a table against the config keys, which are the fields of the settings."""

from collections.abc import Mapping
from typing import Any

from watchdogd.config.settings import Notify, Settings
from watchdogd.core import values
from watchdogd.core.settings import AnyName, Budgets, Errors, Key, Nudge, Policy, Resend, keys_of
from watchdogd.core.text import scrub

Schema = Mapping[str, Any]
"""By name: a `Key`, or the schema of a section."""

OVERRIDABLE = {"budgets": Budgets, "policy": Policy, "resend": Resend, "nudge": Nudge}
SECTIONS = OVERRIDABLE | {"errors": Errors, "notify": Notify}
TOP: Schema = keys_of(Settings) | {name: keys_of(section) for name, section in SECTIONS.items()}
WORKSPACE: Schema = {name: TOP[name] for name in OVERRIDABLE} | {
    "path": Key(values.text, "", None, secret=False)
}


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
            elif isinstance(kind, Key) and not isinstance(kind.parser, AnyName):
                parsed |= self._value(name, value, kind, where, key)
            elif not isinstance(value, dict):
                example = next(iter(kind)) if isinstance(kind, dict) else "NAME"
                self.mistakes.append(f"{where}: {key}: expected a table, as in {key}.{example} = …")
            elif isinstance(kind, dict):
                parsed[name] = self._table(value, kind, root, where, f"{key}.")
            else:
                parsed[name] = {}
                for entry, each in value.items():
                    folded = entry.lower() if kind.parser.fold_case else entry
                    parsed[name] |= self._value(folded, each, kind, where, f"{key}.{entry}")
        return parsed

    def _value(self, name: str, value: Any, kind: Key, where: str, key: str) -> dict[str, Any]:
        parser = kind.parser.parser if isinstance(kind.parser, AnyName) else kind.parser
        try:
            return {name: parser(value)}
        except ValueError as error:
            shown = isinstance(value, str | float) or (
                isinstance(value, int) and abs(value) < 10**9
            )
            typed = f" = {scrub(repr(value), limit=60)}" if shown and not kind.secret else ""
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
