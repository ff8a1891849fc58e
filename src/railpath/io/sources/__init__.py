"""Pictures, directories and videos, as RGB frames."""
