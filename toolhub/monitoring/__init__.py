"""What operators watch: health, readiness, metrics and logs."""
