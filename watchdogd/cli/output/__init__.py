"""What several commands print with."""
