from toolhub.guards.masking import mask_likely_secrets


def test_a_token_is_masked_however_long_its_first_part():
    for length in (8, 199, 200, 201, 5000):
        assert mask_likely_secrets(f"got eyJ{'a' * length}.payload1.signature here") == "got *** here"


def test_a_run_of_token_beginnings_is_masked_in_one_pass():
    assert mask_likely_secrets("eyJ-" * 16_000) == "***"
