"""The short config that `setup` writes, and what becomes of one that is there already."""

import itertools
import tomllib
from pathlib import Path

from watchdogd import config
from watchdogd.config.presets import PRESETS
from watchdogd.config.template import commented, template
from watchdogd.config_sources import file_table
from watchdogd.modes.setup import files
from watchdogd.modes.setup.files import Change, Verb

_HEAD = f"""\
# {files.SIGNATURE}.
# You can edit this file, and the service picks up the change.
# `watchdogd init config -` lists every setting.
"""
_NOTIFY = """\
[notify]
only_when_needed = true             # one message when you must act, and one when that is over
#urls = ["slack://TOKEN/CHANNEL"]   # who gets them: any Apprise URL, such as Slack or mail
"""


def _title(preset: str) -> str:
    return f"# For {preset}: {PRESETS[preset].suits}."


def _lines_of(preset: str) -> str:
    """Each preset ends in [policy], so a line that a person adds below stays in that section."""
    lines = [_title(preset)]
    turned_on = (each for each in PRESETS[preset].settings if each.value is not None)
    for section, settings in itertools.groupby(turned_on, lambda each: each.section):
        lines.append(f"[{section}]")
        lines += [commented(f'{each.name} = "{each.value}"', each.why) for each in settings]
        lines.append("")
    return "\n".join(lines)


def change(path: Path, preset: str) -> Change:
    """Raises ConfigError for a config that would be kept, but has a mistake."""
    new = files.signed("\n".join([_HEAD, _lines_of(preset), _NOTIFY]))
    old = files.read(path)
    if old == new:
        return Change(Verb.KEEP, path, new)
    if old is None or files.is_unedited(old) or old == template():
        return Change(Verb.WRITE, path, new)

    config.load(config.Flags(config=str(path)))
    differences = _differences(path, preset)
    # Under its own title, a preset's values differ only because a person has tuned them.
    if not differences or _title(preset) in old:
        return Change(Verb.KEEP, path, old)
    for other in PRESETS.keys() - {preset}:
        switched = old.replace(_lines_of(other), _lines_of(preset))
        if switched != old and _is_toml(switched):
            return Change(Verb.WRITE, path, switched, excerpt=_lines_of(preset))
    advice = f"To use it for {preset}, {'; '.join(differences)}."
    return Change(Verb.REPLACE, path, new, advice)


def _differences(path: Path, preset: str) -> list[str]:
    table = file_table(str(path))
    return [
        f'set {section}.{name} = "{value}"' if value else f"remove {section}.{name}"
        for section, name, value, _ in PRESETS[preset].settings
        if table.get(section, {}).get(name) != value
    ]


def _is_toml(text: str) -> bool:
    """It is not if a person has added a section that the new preset has too."""
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
