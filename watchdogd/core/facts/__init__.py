"""What is known: runs and their events, owners, attached programs, and our own actions."""
