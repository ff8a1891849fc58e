"""Times Python calls for speed.py. It runs as a separate process, so that it can import any release of railpath.

Each input line is a JSON list: the interface, the `Detector` arguments and a file of frames. Each output line has the
milliseconds of each frame.
"""

import json
import sys
import time
from functools import cache

import numpy as np

import railpath

get_detector = cache(railpath.Detector)
CAMERA = railpath.Camera(railpath.Lens.pinhole((1920, 1080), 60))


def create_call(interface, arguments):
    """Returns a function of a frame and its time."""
    if interface == "still":
        return lambda frame, _: get_detector(**arguments)(frame)
    return get_detector(**arguments, camera=CAMERA if interface == "camera" else None).tracker()


for line in sys.stdin:
    interface, arguments, file = json.loads(line)
    call = create_call(interface, arguments)
    frames = np.load(file)
    call(frames[0], 0)
    times_ms = []
    for index, frame in enumerate(frames, 1):
        start = time.perf_counter()
        call(frame, index / 25)
        times_ms.append(1000 * (time.perf_counter() - start))
    print(json.dumps(times_ms), flush=True)
