"""What is to be done about a finding, and whether it may be done now."""
