"""Seeded railway scenes with exact labels, for both views."""
