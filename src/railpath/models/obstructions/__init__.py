"""Segments what lies on a track, with no classes: a frozen DINOv2 encoder and one small head for each view."""
