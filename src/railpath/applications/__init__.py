"""What users do with scenes."""
