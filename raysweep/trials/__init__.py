"""One file for each kind of trial: its id, inputs, cost, work and rows. `kinds.py` lists them.

Planning and the report read these files too, so each imports its model, and with it torch, only when it works.
"""
