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


SECRET = [
    *(
        "Bearer abc",
        "4f9c2e71d0b84a6c",
        "open-sesame-now",
        "hunter2",
        "xkqzwtpvbm",
        "12345678",
        "aGVsbG8=",
        "/x9Kq2/LmZ",
        "ab12.cd34ef56.zzqq",
    ),
    *("https://hooks.test/services/T024BE7LD/B0XXQ9/d8fK2", "eyJhbGciOi.eyJzdWIi.SflKxwRJ", "${secret:json}"),
]
PLAIN = [
    *("", "production", "application/json", "2024-06-01", "v2", "8080", "true", "en_US.UTF-8", "eu-west-1", "30s"),
    *("/srv/notes/all.json", "https://api.example.com/v1", "db.example.com:5432", "Europe/Paris", "${plain:acme-7}"),
    *("${instance.data}/notes.json", "${caller.tenant}"),
]


@pytest.mark.parametrize("field", ["headers", "query"])
def test_a_value_is_a_secret_under_any_name_unless_it_is_plainly_none(field):
    for value in SECRET + PLAIN:
        stored, secrets = references.extract(HttpSourceConfig, {field: {"acme": value}}, "api")

        assert stored[field]["acme"] == (value if value in PLAIN else f"${{API_{field.upper()}_ACME}}"), value
        assert references.expand(HttpSourceConfig, stored, secrets)[field]["acme"] == references.split_choice(value)[1]
        assert references.extract(HttpSourceConfig, stored, "api") == (stored, {})


def test_a_value_in_the_query_of_an_address_is_judged_the_same_way():
    stored, secrets = references.extract(HttpSourceConfig, {"base_url": "https://a.test?appid=4f9c2e71&f=json"}, "api")

    assert stored == {"base_url": "https://a.test?appid=${API_BASE_URL_APPID}&f=json"}
    assert list(secrets.values()) == ["4f9c2e71"]
    assert references.extract(HttpSourceConfig, {"query": {"appid": "decaf"}}, "api")[1] == {"API_QUERY_APPID": "decaf"}
