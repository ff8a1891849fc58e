"""Estimates a cab camera's mount from its video."""
