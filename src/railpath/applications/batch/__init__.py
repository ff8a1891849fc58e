"""Runs detection over many inputs, locally or on a cluster, and writes records and drawings."""
