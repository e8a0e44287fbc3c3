import pytest

from pacc_runtime.text.lenient import ReadError
from pacc_runtime.text.replies import read_reply, reply_text


@pytest.mark.parametrize(
    ("reply", "expect", "value"),
    [
        ('Sure {name}! {"a": 1} Done.', "object", {"a": 1}),
        ('{"a": 0}\nBetter:\n```json\n{"a": 1}\n```', "object", {"a": 1}),
        ('{"a": oops}\nBetter: {"a": 1}', "object", {"a": 1}),
        ('{"a": 1} as in [1], not {} or {name: your name} or {"a": ...}.', "object", {"a": 1}),
        ('```json\n{"a": "```\\n</think>"}\n```', "object", {"a": "```\n</think>"}),
        ('<think>{"a": [</think>{"a": 1}', "object", {"a": 1}),
        ('Maybe {"a": "b</think>\n{"a": 1}', "object", {"a": 1}),
        ('Maybe {"a": [</think>\n{"a": 1}', "object", {"a": 1}),
        ("Nothing: {}", "object", {}),
        ("```\n[1, 2]\n```\nSee [3].", "array", [1, 2]),
        ('In [0, 1) there are ["a"]', "array", ["a"]),
        ("The list is [1, 2].", "array", [1, 2]),
        (" 42\n", "any", 42),
        ("null", "any", None),
        ('"see [1] </think>"', "any", "see [1] </think>"),
        ("<think>[1]</think>\nTrue", "any", True),
        ('It is:\n```json\n"x"\n```\nSee [1].', "any", "x"),
        ("```false```", "any", False),
        ("```\n1\n```\n```\n[2]\n```", "any", [2]),
    ],
)
def test_the_answer_is_found(reply, expect, value):
    assert repr(read_reply(reply, expect)) == repr(value)


@pytest.mark.parametrize(
    ("reply", "expect", "code"),
    [
        ("", "any", "no-plan"),
        ("It is 42.", "any", "no-plan"),
        ("'Tis so", "any", "no-plan"),
        ('[{"a": 1}]', "object", "no-plan"),
        ('{"a": [1]}', "array", "no-plan"),
        ('<think>{"a": 1}</think>', "object", "no-plan"),
        ('<think>{"a": 1}', "object", "truncated"),
        ('{"a": 1}\nBetter: {"a": {"b": 1}, "c', "object", "truncated"),
        ('```json\n{"a": {"b": 1}\n```', "object", "truncated"),
        ('[{"a": 1}, {"a"', "object", "truncated"),
        ('"see [1] and', "any", "truncated"),
        ('{"a": 1}}', "object", "syntax"),
        ('{"a": 1}, "b": {"c": 2}', "object", "syntax"),
        ('{"a": 1}, {"a": 2}', "object", "syntax"),
        ('{"a": 1}\nBetter: {"a": oops, "b": {"c": 2}}', "object", "syntax"),
        ('{"a": 1, "a": 2}', "object", "invalid-plan"),
        ("{} " * 10_002, "object", "limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_broken_reply_is_never_patched_up(reply, expect, code):
    with pytest.raises(ReadError) as caught:
        read_reply(reply, expect)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("\n<think>\nHm.\n</think>\n\nYes.\n", "Yes.\n"),
        ("Hm.\n</think>\n\nYes.", "Yes."),
        ("  Use <think>a</think>\nor </think>.", "  Use <think>a</think>\nor </think>."),
        ("```\n</think>\n```", "```\n</think>\n```"),
        ("<reasoning>Kept.</reasoning>", "<reasoning>Kept.</reasoning>"),
    ],
)
def test_text_loses_only_its_leading_thinking(reply, text):
    assert reply_text(reply) == text


def test_text_that_is_all_thinking_is_cut_off():
    with pytest.raises(ReadError) as caught:
        reply_text("<think>Hm")
    assert caught.value.code == "truncated"
