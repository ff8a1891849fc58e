"""Footage and labels in; drawings and files out."""
