"""The simulator's times, in seconds. Its budgets are short, so that a scenario is soon over."""

IDLE = 4.0
EARLY = 2.5
FIRST_OUTPUT = 7.0
SLOW_CALL = 10.0
MAX_WAIT = 5.0
ATTEMPTS = 3
LONGEST_BACKOFF = 2.0

SLOW_WORK = 5.0
"""Of a slow tool, shell, hook or callback."""
TICK = 0.2
"""Work writes a line to the journal this often, which is how an overlap shows."""
PROGRAM_STOPS_FOR = 5.0
WATCHDOGD_STOPS_FOR = 2.5
OUTAGE = 8.0
LONG_OUTAGE = 25.0
"""With `max_wait`, so that a program which is kept for too long shows."""

COMES_BACK_WITHIN = 5.0
"""A program waits this long for a watchdogd that has gone away."""
FAILED_ACTION_WAITS = 5.0
SLACK = 8.0
"""Allowed on top of every deadline, for a busy machine."""
SCENARIO_TAKES_AT_MOST = 150.0
