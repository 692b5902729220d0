"""The zipcore command. It parses arguments and prints; the library does the work."""
