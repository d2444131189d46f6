"""Findings and actions as they are told and remembered."""
