"""Making the scenario of a seed, and shrinking one that breaks a promise."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies
from hypothesis.errors import Flaky
from hypothesis.strategies import DrawFn

from fixtures import sdks
from simulator import scenario as kinds
from simulator.scenario import NEWEST_SDK, SDKS, Agent, Fault, GivingUp, Job, Scenario

T = TypeVar("T")

_WORK = ("tool", "shell", "write")
_ACTED_ON = {"cancel": kinds.HANGS, "resend": (*kinds.HANGS, "transient", "transient", "outage")}
"""By policy: faults for which the daemon starts a worker."""


class _Setting(NamedTuple):
    """What all the jobs of a scenario share."""

    sdk: str
    policy: str
    has_faults: bool


def _one_of(draw: DrawFn, *choices: T) -> T:
    """Shrinks towards the first. A choice that is repeated is that much more likely."""
    return choices[draw(strategies.integers(0, len(choices) - 1))]


def _one_in(draw: DrawFn, odds: int) -> bool:
    """Draw it even where it cannot apply: shrinking prefers whatever takes fewer draws."""
    return _one_of(draw, *[False] * (odds - 1), True)


def _by_chance(draw: DrawFn, per_cent: int) -> bool:
    return _one_of(draw, *(n >= 100 - per_cent for n in range(0, 100, 10)))


def _some(draw: DrawFn, make: Callable[[int], T], *chances: int) -> tuple[T, ...]:
    """Makes one more with each of those chances, in per cent, until the first that fails."""
    made: list[T] = []

    @strategies.composite
    def add_the_rest(draw: DrawFn) -> None:
        """Each is nested in the one before, so that shrinking can put a later one in its place."""
        made.append(make(len(made)))
        if _by_chance(draw, [*chances, 0][len(made)]):
            draw(add_the_rest())

    if _by_chance(draw, chances[0]):
        draw(add_the_rest())
    return tuple(made)


@strategies.composite
def scenarios(draw: DrawFn) -> Scenario:
    # Hypothesis makes a seed's first choice differ from the simplest, so it must decide nothing.
    draw(strategies.booleans())
    sdk = _one_of(draw, *SDKS, NEWEST_SDK, sdks.CURRENT)
    has_faults = _one_of(draw, False, *[True] * 9)
    policy = _one_of(draw, *["resend"] * 3, "cancel", "report")
    setting = _Setting(sdk, policy, has_faults)
    return Scenario(
        agents=_some(draw, lambda n: _agent(draw, "abc"[n], setting), 100, 60, 30),
        sdk=sdk,
        uses_asyncio=_one_in(draw, 2) and sdk == sdks.CURRENT,
        uses_http2=_one_in(draw, 2),
        policy=policy,
        has_max_wait=_one_in(draw, 3) and policy == "resend",
        has_early=_one_in(draw, 3) and policy == "resend",
        first_fault=_one_of(draw, *[None] * 10, *kinds.BEFORE_A_RUN) if has_faults else None,
    )


def _agent(draw: DrawFn, name: str, setting: _Setting) -> Agent:
    has_tools = _one_in(draw, 2)

    def job(number: int) -> Job:
        if number and setting.sdk == NEWEST_SDK and _by_chance(draw, 70):
            # Summaries are rare, so each gets more faults.
            faults = _faults(draw, (), setting, 100, 70, 40)
            return Job(f"{name}{number + 1}", is_summary=True, faults=faults)
        return _job(draw, f"{name}{number + 1}", setting, has_tools)

    return Agent(
        name=name,
        jobs=_some(draw, job, 100, 50, 20),
        mode=_one_of(draw, None, None, "plan"),
        has_tools=has_tools,
        has_few_tools=_one_in(draw, 3),
        has_hook=_one_in(draw, 2),
        is_resumed=_one_in(draw, 3),
    )


def _job(draw: DrawFn, name: str, setting: _Setting, agent_has_tools: bool) -> Job:
    is_typescript = setting.sdk != sdks.CURRENT
    has_own_tools = _one_in(draw, 3) and is_typescript
    choices = [*kinds.STEPS, "save", "save", *_WORK, *kinds.SLOW_STEPS]
    if not (agent_has_tools or has_own_tools):
        choices = [each for each in choices if not each.endswith("tool")]
    steps = _some(draw, lambda _: _one_of(draw, *choices), 90, 80, 70, 60, 50)
    return Job(
        name=name,
        steps=steps,
        faults=_faults(draw, steps, setting, 80, 40),
        options=_one_of(draw, "plain", "class", *["reused"] * is_typescript),
        mode=_one_of(draw, None, None, "plan", "agent"),
        model=_one_of(draw, None, None, "default"),
        has_image=_one_in(draw, 4),
        has_own_tools=has_own_tools,
        callbacks=_one_of(draw, None, None, "quick", "quick", *["slow"] * 2 * is_typescript),
        reads=_one_of(draw, "all", "all", "part", "none"),
        lookup=_one_of(draw, None, None, "get", "list"),
        steers=_one_in(draw, 3) and is_typescript,
        gives_up=_giving_up(draw, steps) if _by_chance(draw, 40) else None,
        retries=_one_in(draw, 4),
    )


def _giving_up(draw: DrawFn, steps: Sequence[str]) -> GivingUp:
    how = _one_of(draw, "cancel", "cancel by id", "cancel a lookup", "close", "leave")
    if how != "leave" and _one_in(draw, 4):
        return GivingUp(how, step=_one_of(draw, *range(len(steps) + 1)))
    return GivingUp(how, deadline=_one_of(draw, 0.0, 0.2, 0.5, 1.0, 2.5, 4.2, 4.6, 6.0))


def _faults(
    draw: DrawFn, steps: Sequence[str], setting: _Setting, *chances: int
) -> tuple[Fault, ...]:
    """A fault of watchdogd matters most when it has work, so one of the service follows it."""
    if not setting.has_faults:
        return ()
    choices = [*kinds.OF_THE_SERVICE, "kill program", "stop program"]
    if setting.sdk == sdks.CURRENT:
        choices += kinds.ONLY_IN_PYTHON * 3

    def faults_of_one_step(_: int) -> list[Fault]:
        step = _one_of(draw, *range(len(steps) + 1))
        first = [_of_watchdogd(draw, step, setting)] if _one_in(draw, 3) else []
        needs_action = any(fault.kind in kinds.OF_A_WORKER for fault in first)
        kind = _one_of(draw, *(_ACTED_ON[setting.policy] if needs_action else choices))
        is_work = step < len(steps) and steps[step].endswith(_WORK)
        # The SDK itself runs a tool again if the connection drops while that is at work.
        can_be_during = is_work and kind not in (*kinds.HANGS, "dropped connection")
        during = can_be_during and _one_of(draw, False, True, True)
        return [*first, Fault(kind, step, during)]

    return tuple(fault for group in _some(draw, faults_of_one_step, *chances) for fault in group)


def _of_watchdogd(draw: DrawFn, step: int, setting: _Setting) -> Fault:
    """Under the policy `report` it has no action to strike after, and no worker."""
    if setting.policy == "report":
        return Fault(_one_of(draw, *kinds.OF_THE_DAEMON), step)
    kind = _one_of(draw, *kinds.OF_THE_DAEMON, *kinds.OF_A_WORKER)
    # A worker that only gives an order is soon gone.
    delays = (0.0, 0.1, 0.2) if kind in kinds.OF_A_WORKER else (None, 0.0, 0.1, 0.3, 0.6)
    return Fault(kind, step, after_action=_one_of(draw, *delays))


def _for_seed(seed: int, test: Callable[[Scenario], None], *phases: Phase) -> None:
    """Hypothesis begins with the simplest scenario, so that of the seed is the second."""
    settings = hypothesis.settings(
        max_examples=2,
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    hypothesis.seed(seed)(settings(hypothesis.given(scenarios())(test)))()


def scenario_of(seed: int) -> Scenario:
    made: list[Scenario] = []
    _for_seed(seed, lambda scenario: made.append(scenario), Phase.generate)
    return made[-1]


class _OutOfTime(BaseException):
    """Hypothesis takes an Exception for a failure, and goes on."""


def shrunk(seed: int, still_fails: Callable[[Scenario], bool], seconds: float) -> Scenario:
    """The simplest that was found in that time. The scenario of the seed is known to fail."""
    failing, tried = [scenario_of(seed)], set[Scenario]()
    give_up_at, has_begun = time.monotonic() + seconds, False

    def test(scenario: Scenario) -> None:
        nonlocal has_begun
        has_begun |= scenario == failing[0]
        if time.monotonic() > give_up_at:
            raise _OutOfTime
        if has_begun and scenario not in tried and scenario not in failing:
            tried.add(scenario)
            if still_fails(scenario):
                failing.append(scenario)
        assert scenario not in failing

    with suppress(AssertionError, Flaky, _OutOfTime):
        _for_seed(seed, test, Phase.generate, Phase.shrink)
    return failing[-1]
