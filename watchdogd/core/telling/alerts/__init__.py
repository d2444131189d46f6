"""What `notify.only_when_needed` sends: that a person must act, and later that this is over.

`needs` says when a person must act, `next_step` what to run, and `endings` when it is over.
"""
