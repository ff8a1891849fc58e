"""Label and result files: one module a format."""
