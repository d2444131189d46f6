"""`top`, driven by keys."""

import asyncio
import io
import time

import pytest
from rich.console import Console

from fixtures.builder import call, text
from fixtures.lab import DEADLINE
from tests.support import HOUR, ago, done, holder, keyless_daemon, ledger, soon, sweeps
from watchdogd import config
from watchdogd.cli.top.app import Top
from watchdogd.cli.top.confirm import APART


class Screen:
    def __init__(self, app, pilot):
        self.app, self.press = app, pilot.press
        self._pilot = pilot

    @property
    def text(self):
        width, height = self.app.size
        console = Console(file=io.StringIO(), width=width, height=height)
        console.print(self.app.screen._compositor.render_full_update(simplify=True))
        return console.file.getvalue()

    async def agrees(self, key="y"):
        """As a person does, after a moment to read the question."""
        await self._pilot.pause(2 * APART)
        await self.press(key)
        await self.shows("Esc: no", present=False)

    async def shows(self, words, present=True):
        deadline = time.monotonic() + DEADLINE
        while (words in self.text) != present:
            assert time.monotonic() < deadline, self.text
            await self._pilot.pause(0.05)


def drive(scenario, size=(80, 24)):
    async def run():
        app = Top(config.Flags())
        async with app.run_test(size=size, notifications=True) as pilot:
            await scenario(Screen(app, pilot))

    asyncio.run(run())


@pytest.mark.parametrize("size", [(80, 24), (160, 40)])
@pytest.mark.full
def test_rows_are_by_urgency_and_keys_move_through_a_thousand_and_filter_them(lab, store, size):
    holder(lab, store)
    with store.batch():
        for number in range(1000):
            store.start(
                f"run-{number:04}",
                soon() + number / 100,
                text(),
                call("a", "read", path=f"f{number}"),
            )
        store.start("run-stuck", ago(HOUR), call("a", "edit", path="[blink]x[/]"))
        store.name("run-stuck", "[red]job")

    async def scenario(screen):
        await screen.shows("1,001 active runs in 1 store; 1 problem.")
        await screen.shows("edit [blink]x[/]")
        rows = [line for line in screen.text.splitlines() if "██" in line or "░░" in line]
        assert rows[0].startswith("[red]job") and "0000" in rows[1] and "report in " in rows[1]
        assert ("WORKSPACE" in screen.text) == (size[0] == 160)

        await screen.press("down", "j")
        await screen.shows("run-0001 in")
        await screen.press("end")
        await screen.shows("run-0999 in")
        await screen.shows("activity")
        await screen.press("slash", *"f77", "enter")
        await screen.shows("The filter shows 11.")
        await screen.shows("run-0077 in")
        await screen.press("escape")
        await screen.shows("The filter", present=False)
        await screen.press("q")
        assert screen.app.return_code == 0

    drive(scenario, size)


@pytest.mark.full
def test_each_key_asks_first_and_acts_on_a_real_program_through_the_gate(lab):
    lab.attach()
    lab.backend.default_play = "loop deaf"
    program = lab.hung(agent_name="chat")
    keyless_daemon(lab, idle="10m")
    sweeps(lab)

    async def scenario(screen):
        await screen.shows("resend in ")
        await screen.press("c")
        await screen.shows("(chat)? It is healthy.")
        await screen.press("n", "p")
        await screen.agrees()
        await screen.shows("not cancelled yet")
        assert ledger(lab) == []
        await screen.press("p")
        await screen.shows("Unpause")
        await screen.agrees()
        await screen.press("P")
        await screen.agrees()
        await screen.shows("Paused  everything")

        await screen.press("r")
        await screen.agrees()
        await screen.shows("Resent.")
        await screen.shows("read README.md")
        await screen.shows(program.run_id[:12] + " (chat) in", present=False)
        await screen.press("n", *"stop")
        await screen.agrees("enter")
        await screen.shows("Nudged.")
        await screen.press("c")
        await screen.agrees()
        await screen.shows("0 active runs")

    drive(scenario, (120, 40))

    assert program.hears("waited") == "cancelled"
    assert [name for name, _ in done(lab)] == ["cancel", "resend", "nudge", "cancel"]
    assert all(action.by_hand for action in ledger(lab))
