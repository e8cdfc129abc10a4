"""The commands of `toolhub`."""
