"""Counts failed logins and hosts' registrations in the database, so that the limits hold across processes."""

import ipaddress
from datetime import timedelta

from django.db.models import Count, Q
from django.utils import timezone
from django.utils.crypto import salted_hmac

from toolhub.models import LoginAttempt

MINUTES = 15
#: These limit failed logins for one account from one address, from one address, and for one account.
LIMITS = {"pair": 5, "from_address": 30, "for_account": 100}
#: These limit registrations from one address and in all. A hosted service registers once for each of its users.
REGISTRATION_LIMITS = {"from_address": 60, "for_account": 2000}
TOO_MANY = f"Too many failed logins. Try again in {MINUTES} minutes."


def may_try(username: str, address: str) -> bool:
    """Tell whether a login may be tried. It counts as failed until `succeeded`, so simultaneous guesses all count."""
    return _count(_account(username), _network(address), LIMITS)


def may_register(address: str) -> bool:
    """Tell whether a host may register. This is counted apart from logins, so that neither uses up the other."""
    return _count("registration", f"registration {_network(address)}"[:64], REGISTRATION_LIMITS)


def _count(account: str, network: str, limits: dict[str, int]) -> bool:
    LoginAttempt.objects.filter(at__lt=timezone.now() - timedelta(minutes=MINUTES)).delete()
    attempt = LoginAttempt.objects.create(account=account, address=network)
    counts = LoginAttempt.objects.aggregate(
        pair=Count("pk", filter=Q(account=account, address=network)),
        from_address=Count("pk", filter=Q(address=network)),
        for_account=Count("pk", filter=Q(account=account)),
    )
    if all(counts[name] <= limit for name, limit in limits.items()):
        return True
    # A throttled attempt is not counted, or one address could use up the account's limit and lock its owner out.
    attempt.delete()
    return False


def succeeded(username: str, address: str) -> None:
    LoginAttempt.objects.filter(account=_account(username), address=_network(address)).delete()


def forget_failures(username: str) -> None:
    LoginAttempt.objects.filter(account=_account(username)).delete()


def _account(username: str) -> str:
    return salted_hmac("login", username.casefold(), algorithm="sha256").hexdigest()


def _network(address: str) -> str:
    """Return the network to count by. For IPv6 that is the /64, since one machine commonly holds a whole one."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address[:64]
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
