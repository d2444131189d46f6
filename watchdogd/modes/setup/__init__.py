"""`watchdogd setup`: a config and a user service, and taking them away again."""
