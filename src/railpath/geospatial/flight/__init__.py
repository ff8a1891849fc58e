"""Converts a flight to imagery in four steps: keyframe selection, feature matching, adjustment and mosaicking."""
