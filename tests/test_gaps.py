"""Time in which the machine slept, or a run's owner was stopped, is neither silence nor work."""

from fixtures.builder import step, text
from tests.support import HOUR, MINUTE, holder, soon

NIGHT = 8 * HOUR


def slept(watching, at):
    watching.sweeper.reader.clock_stepped(at + NIGHT, before=at)
    watching.at(at + NIGHT)


def test_a_night_asleep_is_no_silence_and_that_outlasts_a_restart(lab, store, watch):
    holder(lab, store)
    store.start("run-1", noon := soon(), text())
    slept(watch(record=True), noon + 2 * MINUTE)

    assert watch().kinds(noon + NIGHT + 9 * MINUTE) == []
    [found] = watch().at(noon + NIGHT + 11 * MINUTE)
    assert (found["kind"], found["silent_seconds"]) == ("stuck_run", 11 * MINUTE)


def test_a_ceiling_does_not_count_a_night_asleep(lab, store, watch):
    holder(lab, store)
    store.start("run-1", noon := soon(), text())
    watching = watch("budgets.max_duration=5m")
    slept(watching, noon + 2 * MINUTE)
    store.add("run-1", noon + NIGHT + 3 * MINUTE, text())

    assert watching.kinds(noon + NIGHT + 4 * MINUTE) == []
    assert watching.kinds(noon + NIGHT + 6 * MINUTE) == [("runaway_run", None)]


def test_a_night_asleep_does_not_make_a_few_repeated_steps_a_loop(lab, store, watch):
    holder(lab, store)
    store.start("run-1", noon := soon())
    for number in range(10):
        at = noon + number + NIGHT * (number > 5)
        store.add("run-1", at, *step(number, "read", {"content": "same"}, path="a"))
    assert watch().kinds(noon + NIGHT + 10) == [("looping_run", None)]

    slept(watching := watch(), noon + 5.5)

    assert watching.kinds(noon + NIGHT + 10) == []


def test_a_stop_that_ends_within_the_budget_is_not_held_against_the_run(lab, store, watch):
    owner = holder(lab, store)
    store.start("run-1", noon := soon(), text())
    watching = watch(record=True)
    watching.at(noon + MINUTE)
    owner.process.suspend()
    owner.until(lambda: owner.process.status() == "stopped")
    watching.at(noon + 2 * MINUTE)
    owner.process.resume()
    watching.at(noon + 9 * MINUTE)

    assert watch().kinds(noon + 17 * MINUTE) == []
    assert watch().kinds(noon + 19 * MINUTE) == [("stuck_run", "silence")]
