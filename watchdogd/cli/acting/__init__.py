"""The commands that sweep, act on a run or start a program."""
