"""Django's PostgreSQL backend, made to recover from connections that go silent or break."""
