import pytest

from trialtop.harbor.secrets import hide_secrets


@pytest.mark.parametrize(
    "word",
    [
        "api_key=hunter2hunter2",
        "--ae=MY_TOKEN=hunter2hunter2",
        'llm_kwargs={"api_key": "hunter2hunter2"}',
        'h={"Authorization":"Bearer hunter2hunter2hunter2"}',
        'h={"Authorization":"Bearer hunter2x"}',
        "h={'authorization': 'Basic hunter2x=='}",
        'h={"Cookie":"theme=dark; id=hunter2"}',
        "HEADERS=X-Api-Key: hunter2x",
        "HTTPS_PROXY=http://me:hunter2@proxy:8080",
    ],
)
def test_a_secret_is_masked(word):
    assert "hunter2" not in hide_secrets([word])[0]


def test_what_only_looks_like_one_is_kept():
    words = ("K_KEY=${SOME_LONG_KEY}", "max_tokens=100000000", "monkey=capuchins", "api_base=http://host:8080/a@b")
    words += ('h={"Authorization": "Bearer ${SOME_LONG_KEY}", "X-Title": "my benchmark"}',)
    assert hide_secrets(words) == words
