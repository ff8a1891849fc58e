"""Trains the decoder's link scorer: `python -m railpath.training.links`."""
