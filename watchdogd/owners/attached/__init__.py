"""Attached programs: their records, their sockets, and their questions to us."""
