"""Cancel, terminate and resend: the only importer of the SDK.

Actions run in worker processes, which write the outcomes to the ledger. So a bridge that hangs
delays no sweep, and an action outlives a daemon that is killed in the middle of it.
"""
