"""Polylines, the lens, the camera and back-projection."""
