"""Who calls the sweep, and when: the daemon, a scan, `run`, and a person's command."""
