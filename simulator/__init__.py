"""Generated programs and faults, on the real SDK, checked against what watchdogd promises."""
