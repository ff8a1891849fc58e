"""Defaults that the command's help shows too, kept where it can import them without NumPy."""

OBJECT_MODEL = "facebook/detr-resnet-50"
HALF_WIDTH_M = 1.7
"""Of the corridor that a train needs."""
