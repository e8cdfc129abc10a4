"""What tests use to start and drive Toolhub."""
