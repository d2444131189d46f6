"""When to sweep, and living as a service: signals, reloads, systemd, health and metrics."""
