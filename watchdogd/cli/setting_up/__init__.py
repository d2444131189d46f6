"""The commands that set watchdogd up, and check that."""
