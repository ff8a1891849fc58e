"""What the HTML reports share: their style, script data, CSV tables and output directories."""
