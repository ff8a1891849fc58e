"""Runs a model on frames."""
