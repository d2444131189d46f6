"""A reader can get from a phrase in the output to its row in the manual."""

from pathlib import Path

from watchdogd.core.deciding.holds import HOLDS
from watchdogd.core.telling.words import FINDINGS

PAGE = Path(__file__).parents[1] / "docs/reference/findings.md"


def test_each_finding_and_hold_has_a_row_with_its_phrase_and_its_code():
    rows = [line.split(" | ") for line in PAGE.read_text().splitlines() if line.startswith("| ")]
    phrases = [*FINDINGS.items(), *((code, about.words) for code, about in HOLDS.items())]

    def has_row(code: str, phrase: str) -> bool:
        firsts = (f"| {phrase}", f"| {phrase} (a notice)")
        return any(row[0] in firsts and f"`{code}`" in row[1] for row in rows)

    assert [(code, phrase) for code, phrase in phrases if not has_row(code, phrase)] == []
