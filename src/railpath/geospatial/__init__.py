"""Georeferenced imagery and the track networks in it. This package needs the `map` extra."""
