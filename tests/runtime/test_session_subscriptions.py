from toolhub.runtime.bus import Bus
from toolhub.runtime.session_subscriptions import MAX_SETTINGS, SessionSubscriptions


def test_one_caller_cannot_push_out_the_subscriptions_of_another():
    wishes = SessionSubscriptions(Bus(""))
    wishes.subscribe("key:1", "session", "note://one", wanted=True)
    for number in range(MAX_SETTINGS + 1):
        wishes.set_log_level("key:2", f"session {number}", "debug")
    assert wishes.subscriptions("key:1", "session") == ["note://one"]
    assert [wishes.log_level("key:2", f"session {number}") for number in (0, MAX_SETTINGS)] == [None, "debug"]
