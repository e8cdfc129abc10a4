import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.lark import Lark, refusal
from tests.support.web import reply
from toolhub.services.errors import Invalid
from toolhub.services.inputs.sources import SourceInput
from toolhub.services.sources.drafts import check_connection, draft_source

pytestmark = pytest.mark.once

ADA = "ada@example.com"
CARD = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": '你好 "Ada"\n\\'}]}}


@pytest.fixture
def lark():
    with Lark() as service:
        yield service


@pytest.fixture
def bot(lark, make_source, make_tenant, connect):
    make_source("lark", **lark.settings)
    return connect(make_tenant(tools=["lark/*"]))


def test_texts_and_cards_reach_a_person_or_a_chat(bot, lark):
    assert "om_0" in bot.call("send_lark_text", email=ADA, text='a "b"\nc')
    for card in (CARD, json.dumps(CARD), {"msg_type": "interactive", "card": CARD}):
        bot.call("send_lark_card", chat_id="oc_team", card=card)

    assert lark.delivered[0] == {"to": ADA, "type": "text", "content": {"text": 'a "b"\nc'}}
    assert lark.delivered[1:] == [{"to": "oc_team", "type": "interactive", "content": CARD}] * 3
    assert not any(tool["annotations"]["readOnlyHint"] for tool in bot.tools().values())


def test_a_call_that_cannot_work_is_not_sent(bot, lark):
    assert "either" in bot.error("send_lark_text", text="Hello")
    assert "either" in bot.error("send_lark_text", text="Hello", email=ADA, chat_id="oc_team")
    assert "card" in bot.error("send_lark_card", email=ADA, card="{not JSON")
    assert "takes 30 KB" in bot.error("send_lark_card", email=ADA, card={"text": "字" * 10_300})
    assert "takes 150 KB" in bot.error("send_lark_text", email=ADA, text='"' * 40_000)
    assert lark.requests == []


def test_one_token_serves_until_it_expires_or_is_withdrawn(bot, lark):
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(lambda n: bot.call("send_lark_text", email=ADA, text=f"Number {n}"), range(5)))
    assert lark.issued == 1

    lark.tokens.clear()
    lark.lifetime = 0
    bot.call("send_lark_text", email=ADA, text="After a withdrawal")
    bot.call("send_lark_text", email=ADA, text="After an expiry")

    assert (lark.issued, len(lark.delivered)) == (3, 7)


def test_a_source_with_a_wrong_secret_never_borrows_a_token(bot, lark, make_source, make_tenant, connect):
    bot.call("send_lark_text", email=ADA, text="Hello")
    make_source("other", **lark.settings | {"app_secret": "a-wrong-secret"})

    assert "app_secret" in connect(make_tenant(tools=["other/*"])).error("send_lark_text", email=ADA, text="Hello")
    assert len(lark.delivered) == 1


def test_a_retry_never_sends_twice(bot, lark):
    lark.after = [b"", reply(b"Bad gateway", 502), refusal(230049, "The message is being sent.")]

    key = re.search(r"idempotency_key '(\w+)'", bot.error("send_lark_text", email=ADA, text="Once"))[1]
    assert "om_0" in bot.call("send_lark_text", email=ADA, text="Once", idempotency_key=key)
    assert len(lark.delivered) == 1

    bot.call("send_lark_text", email=ADA, text="Another, with the same key", idempotency_key=key)
    assert len(lark.delivered) == 2


def test_a_short_rate_limit_is_waited_out_and_a_long_one_reported(bot, lark):
    lark.before = [refusal(230020)]
    bot.call("send_lark_text", email=ADA, text="Soon")

    lark.before = [refusal(99991400, "request trigger frequency limit", 429, x_ogw_ratelimit_reset=52)]
    assert bot.error("send_lark_text", email=ADA, text="Later").endswith("Try again in 52 s.")
    assert len(lark.delivered) == 1


def test_a_refusal_says_what_to_do_and_holds_no_token(bot, lark):
    assert "Check the address" in bot.error("send_lark_text", email="nobody@example.com", text="Hello")

    lark.before = [refusal(230013, "Bot has NO availability to this user.", status=200)]
    assert "availability range" in bot.error("send_lark_text", email=ADA, text="Hello")

    lark.before = [refusal(99991663, "Bad: t-issued-token-1 t-issued-token-2")] * 3
    assert "Bad: *** ***" in bot.error("send_lark_text", email=ADA, text="Hello")


def test_the_check_tries_the_credentials_and_sends_nothing(platform, lark):
    assert "accepted" in check_connection(draft_source(platform, SourceInput.of_entry("lark", lark.settings)))
    for wrong, advice in (({"app_secret": "wrong"}, "10014"), ({"allow_private_network": False}, "private")):
        with pytest.raises(Invalid, match=advice):
            check_connection(draft_source(platform, SourceInput.of_entry("lark", lark.settings | wrong)))
    assert lark.delivered == []
