"""The REST API, for provisioning. `operations` says how to add to it."""
