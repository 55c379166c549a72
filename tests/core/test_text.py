import base64
import random
import unicodedata
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialtop.core.text import safe, safe_line, safe_name


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[31mb\x1b]0;title\x07c\x9b2Jd\u202ee", "abcde"),
        ("[/red] é\t日本\r\n", "[/red] é\t日本\n"),
        ("key=sk-or-v1-0123abcd, next", "key=[masked], next"),
        ("sk-or-\x1b[0mv1-0123abcd", "[masked]"),
        ('{"content": "#\\nsk-proj-' + "a1" * 12 + '"}', '{"content": "#\\n[masked]"}'),
        ("key%3Dsk-or-v1-0123abcd \\u001b[0msk-ant-api03-0123abcd", "key%3D[masked] \\u001b[0m[masked]"),
        ("Authorization: Bearer " + "a1" * 12, "Authorization: Bearer [masked]"),
        (
            "task-with-a-long-enough-name sk-learn-pipeline-debugging",
            "task-with-a-long-enough-name sk-learn-pipeline-debugging",
        ),
    ],
)
def test_safe(text, shown):
    assert safe(text) == shown


@pytest.mark.parametrize("task", ["sk-pipeline-refactor", "sk-fix-utf8-in-Python3-parser-2", "xai-explanations"])
@pytest.mark.parametrize("ending", ["", "__x7Kq2Zp", "__x7kq2zp__env-main-1"])
def test_a_name_made_of_words_is_no_key(task, ending):
    assert safe(f"jobs/{task}{ending}/agent") == f"jobs/{task}{ending}/agent"


def test_keys_with_hyphens_are_no_names():
    chance = random.Random(0)
    for _ in range(2000):
        token = base64.urlsafe_b64encode(chance.randbytes(16)).decode().rstrip("=")
        keys = (f"sk-{token}", f"sk-proj-{token}", f"sk-{uuid.UUID(bytes=chance.randbytes(16))}")
        assert set(map(safe, keys)) == {"[masked]"}
    assert safe("API_KEY=sk-our-own-proxy-master-key") == "API_KEY=[masked]"


@settings(derandomize=True, database=None)
@given(st.text(st.sampled_from("\x1b[]\\;0mP\x07\x9b\x9d\n\r\ud800a ")))
def test_no_control_character_survives(text):
    assert {char for char in safe(text) if unicodedata.category(char) in ("Cc", "Cs")} <= {"\n"}
    assert safe_line(text).isprintable()
    assert safe_name(text).isprintable()
