"""TLS that always verifies the certificate."""

import functools
import ssl
from pathlib import Path


@functools.lru_cache(maxsize=64)
def tls_context(ca_certificate: str = "") -> ssl.SSLContext:
    """Return a context that trusts the system's authorities and those in the PEM text.

    It reads files, so call it in a thread.
    """
    context = ssl.create_default_context()
    if ca_certificate:
        context.load_verify_locations(cadata=ca_certificate)
    return context


@functools.lru_cache(maxsize=64)
def authority_context(ca_certificate: str) -> ssl.SSLContext:
    """Return a context that takes a certificate for any name, but only from the authorities in the PEM text."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=ca_certificate)
    return context


def trusted_certificates(ca_certificate: str = "") -> str:
    """Return what `tls_context` trusts as PEM text, for a library with TLS of its own. Call it in a thread."""
    loaded = map(ssl.DER_cert_to_PEM_cert, tls_context().get_ca_certs(binary_form=True))
    # A context reads the system's folder of certificates only on demand, so it does not list those.
    folder = ssl.get_default_verify_paths().capath
    files = [each for each in Path(folder).glob("*.[0-9]") if each.is_file()] if folder else []
    return "\n".join([ca_certificate, *loaded, *(each.read_text("ascii", "ignore") for each in files)])
