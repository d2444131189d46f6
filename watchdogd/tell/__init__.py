"""The last stage of a sweep: the log, the history, notifications and metrics."""
