"""From a network's maps to a track graph, and from that to tracks and routes."""
