"""From entry names to files on disk."""
