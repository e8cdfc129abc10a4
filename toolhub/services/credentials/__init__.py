"""Sets and removes the credentials that a source, a tenant or a member brings to a service."""
