"""The default model, for both views."""
