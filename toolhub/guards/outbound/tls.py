"""TLS that always verifies the certificate and the host's name."""

import functools
import ssl


@functools.lru_cache(maxsize=64)
def tls_context(ca_certificate: str = "") -> ssl.SSLContext:
    """Return a context that trusts the system's authorities and those in the PEM text.

    It reads files, so call it in a thread.
    """
    context = ssl.create_default_context()
    if ca_certificate:
        context.load_verify_locations(cadata=ca_certificate)
    return context
