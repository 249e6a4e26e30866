"""Connects each kind of input to `Session.submit_frame`."""
