"""Reads which way a switch is set, and where its blade tips are."""
