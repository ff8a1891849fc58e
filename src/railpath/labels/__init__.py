"""Converts label sets to scenes and back: class roles, rail pairing, and routes."""
