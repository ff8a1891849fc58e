"""The position and camera orientation that a drone logs, from DJI subtitles and from the tags of stills."""
