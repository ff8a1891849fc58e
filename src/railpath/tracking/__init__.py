"""Associates lines, switches and objects from frame to frame."""
