"""Converts overhead scenes to velocity commands, and sends them to an autopilot."""
