"""The processes around a store: who holds it, their shells, and what else they are doing."""
