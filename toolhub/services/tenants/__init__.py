"""Changes a tenant and what it holds: grants, roots, keys and jobs."""
