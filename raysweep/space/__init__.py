"""The space file: its keys, how it is read, and its expansion into trials with stable ids."""
