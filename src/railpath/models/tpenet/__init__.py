"""TPE-Net: Track Point Extraction and Association Network."""
