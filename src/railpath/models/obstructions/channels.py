"""The channels of the obstruction network's output. This module imports no PyTorch."""

CAB_OBSTRUCTION = 0
"""From the cab: the pixel belongs to an object that fouls the route in the strip's center."""
OVERHEAD_CHANNELS = slice(1, 5)
OVERHEAD_CLASSES = ("obstruction", "vegetation", "vehicle", "cover")
CHANNEL_COUNT = 5
STRIDE = 2
"""Of the output maps, in pixels of the strip."""
OVERHEAD_GAUGE_PX = 22.5
"""The rail spacing of standard gauge in an overhead strip, which has 15 px a metre."""
