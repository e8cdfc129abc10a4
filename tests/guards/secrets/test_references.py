import pytest

from toolhub.guards.secrets import references
from toolhub.kinds.http import HttpSourceConfig

pytestmark = pytest.mark.once


def test_many_secrets_of_one_name_stay_apart_under_short_names():
    given = {"base_url": "https://a.test/?" + "&".join(f"token={n}" for n in range(300))}

    stored, secrets = references.extract(HttpSourceConfig, given, "api")

    assert references.expand(HttpSourceConfig, stored, secrets) == given
    assert (len(secrets), max(map(len, secrets))) == (300, len("API_BASE_URL_TOKEN_299"))


@pytest.mark.parametrize(
    "given",
    [{"base_url": "https://the-key@a.test"}, {"base_url": "https://the-key:@a.test"}, {"username": "the-key"}],
)
def test_a_user_name_without_a_password_is_a_secret(given):
    stored, secrets = references.extract(HttpSourceConfig, given, "api")

    assert "the-key" not in str(stored)
    assert references.expand(HttpSourceConfig, stored, secrets) == given
