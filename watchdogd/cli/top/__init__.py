"""`watchdogd top`. Only this package imports Textual."""
