"""The typed inputs of the services. The admin's forms, the API and the manifest are all built from these."""
