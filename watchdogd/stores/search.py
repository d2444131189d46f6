"""Finding the run that a person means, by its id or by its agent."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdogd.core.errors import NoSuchRun, StoreError, UsageError, WatchdogError
from watchdogd.core.facts.model import ENDED, Status
from watchdogd.core.text import named, printable, scrub, span
from watchdogd.stores.fleet import Fleet
from watchdogd.stores.payloads import agent_name, moment
from watchdogd.stores.source import Row, Source, id_prefixes, is_name

MATCHES_LISTED = 10


class Match(NamedTuple):
    source: Source
    row: Row

    @property
    def started_at(self) -> float:
        return moment(self.row.started_at) or self.updated_at

    @property
    def updated_at(self) -> float:
        return moment(self.row.updated_at) or 0.0


def matches(fleet: Fleet, typed: str, now: float) -> list[Match]:
    """Every run that `typed` may mean, newest first. Raises if there is none."""
    if not typed.removeprefix("run-"):
        raise UsageError("Name a run by its id or its agent; `watchdogd status` lists them.")
    fleet.discover(now)
    unread = [f"{path}: {error}" for path, error in fleet.discovery.errors.items()]
    found = []
    for source in fleet.sources.values():
        try:
            found += [Match(source, row) for row in source.matching(typed)]
        except StoreError as error:
            unread.append(f"{source.path}: {error}")
    found = [each for each in found if each.row.run_id in id_prefixes(typed)] or found
    if found:
        return sorted(found, key=lambda each: each.started_at, reverse=True)
    if unread:
        raise WatchdogError("\n  ".join([f"No run {typed} in the stores we can read.", *unread]))
    raise NoSuchRun(
        f"No run {typed} in {', '.join(fleet.discovery.roots)}. "
        "Check the id or the name with `watchdogd status`, or pass its --store."
    )


def to_look_at(found: Sequence[Match], typed: str, now: float) -> Match:
    """A name that several agents have had means the newest run of that name."""
    newest, *others = found
    is_by_name = all(is_name(each.row.agent_name, typed) for each in found)
    is_copied = any(each.row.run_id == newest.row.run_id for each in others)
    if others and (is_copied or not is_by_name):
        raise _ambiguous(found, typed, now)
    return newest


def to_act_on(found: Sequence[Match], typed: str, lookback: float, now: float) -> Match:
    """The same run, unless the person may just as well mean an older one."""
    if any(_may_need_action(each, now - lookback) for each in found[1:]):
        raise _ambiguous(found, typed, now)
    return to_look_at(found, typed, now)


def _may_need_action(match: Match, since: float) -> bool:
    """It has not ended, or it ended lately without finishing."""
    status = match.row.known_status
    return status not in ENDED or (status is not Status.FINISHED and match.updated_at >= since)


def _ambiguous(found: Sequence[Match], typed: str, now: float) -> UsageError:
    """Those that have not ended come first, so that a long history does not hide them."""
    first = sorted(found, key=lambda each: (each.row.known_status in ENDED, -each.updated_at))
    head = f"{typed} matches {len(found)} runs. Name one by its id, or choose a --store:"
    listed = (_described(each, now) for each in first[:MATCHES_LISTED])
    return UsageError("\n  ".join([head, *listed]))


def _described(match: Match, now: float) -> str:
    source, row = match
    run = named(row.run_id, scrub(agent_name(row.agent_name) or "", limit=80))
    ago = span(now - (match.updated_at or now))
    return printable(f"{run}, {row.known_status} {ago} ago, in {source.path}")
