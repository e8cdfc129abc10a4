"""The REST API, for provisioning."""
