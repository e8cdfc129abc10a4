"""What each service takes. The admin, the API and the manifest are all checked against these."""
