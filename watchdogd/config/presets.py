"""The ready-made settings that `--for` chooses. `setup` writes them, and `run` applies them."""

from typing import Any, NamedTuple


class Setting(NamedTuple):
    section: str
    name: str
    value: str | None
    """None turns it off."""
    why: str = ""


class Preset(NamedTuple):
    suits: str
    settings: tuple[Setting, ...]
    """Every preset names the same keys, so that none is left over from another."""

    def table(self) -> dict[str, dict[str, Any]]:
        """As a config file would have it."""
        table: dict[str, dict[str, Any]] = {}
        for section, name, value, _ in self.settings:
            if value is not None:
                table.setdefault(section, {})[name] = value
        return table


# A crashed program is usually restarted, and does its job again. A resend would do it twice.
_POLICY = (
    Setting("policy", "stuck", "resend", "when a run hangs"),
    Setting("policy", "failed", "resend", "when it fails, and another try may work"),
    Setting("policy", "orphaned", "cancel", "after a crash, only free the agent"),
    Setting("policy", "looping", "cancel", "nudge a loop, and cancel it if it goes on"),
)

PRESETS = {
    "chat": Preset(
        "someone is waiting for each answer",
        (
            Setting("budgets", "early", "2m", "resend a silent run after this long, once a job"),
            Setting("resend", "max_wait", "20s", "the longest that a caller waits for resends"),
            *_POLICY,
        ),
    ),
    "batch": Preset(
        "jobs can wait out an outage, or a model that is at capacity",
        (Setting("budgets", "early", None), Setting("resend", "max_wait", None), *_POLICY),
    ),
}
