"""How a period went: each job, the work that is undone, each incident as one story, and totals.

Stores are read a batch at a time, and only small records are kept, so that memory follows the
number of jobs and not the size of the stores or the ledger.
"""
