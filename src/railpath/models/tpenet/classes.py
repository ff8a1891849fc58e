"""The segmentation classes, for the targets and the predictor. This module imports no PyTorch."""

CLASS_OF_RAILSEM19 = tuple({3: 1, 12: 1, 17: 2, 18: 2}.get(index, 0) for index in range(19))
"""Tram track and rail track are the rail area (1); raised and embedded rails are rail (2)."""
