"""`evoalloc.kit.exact_match`."""

import pytest

from evoalloc.kit import exact_match


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("  New\n york. ", "new York"),
        ('**"Billing."**', "billing"),
        ("Cafe\N{COMBINING ACUTE ACCENT}", "CAFÉ"),
        ("It’s", "it's"),
        ("Hm. Answer: no\nOn reflection:\n**Final answer:** yes", "yes"),
        ("Well.\n**Answer: yes**", "yes"),
        ('The correct answer is "account."', "account"),
        ("<think>Answer: 3</think><answer>4</answer>", "4"),
        (r"So it is $\boxed{\frac{1}{2}}$, as shown.", r"\frac{1}{2}"),
        ("The answer is 42", "The answer is 42"),
        ("1,234.50", "1234.5"),
        ("−3.0", "-3"),
        ("1", 1.0),
        ("42", "42.0"),
        ("1000", "1,000"),
        (".5", "0.5"),
        ("0.5", ".5"),
        ("0.00001", "1e-05"),
        ("**Answer: (B)**.", "B"),
        (r"\boxed{\text{billing}}. This answer is final.", "billing"),
        (r"\boxed{18}, so the answer is 18 dollars.", "18"),
        ("\\boxed{4}\n```python\nprint(2 + 2)\n```", "4"),
        ("```\nAnswer: yes\n```", "yes"),
        ("The answer is `[1,2]`.", [1, 2]),
        ('```json\n{"a": "The answer is 4"}\n```', {"a": "The answer is 4"}),
        ("0.0000001", 1e-7),
        ("True", True),
        ('Here:\n```json\n{"b": [1.0, "X"], "a": null}\n```', {"a": None, "b": [1, "x"]}),
        ('{"b":2,"a":1}', '{"a": 1, "b": 2}'),
        *((text, text) for text in ("007", "1.0", "NA", "None", "no", ".", "**", "...", "[", "1e999")),
    ],
)
def test_a_right_reply_may_be_dressed(reply, answer):
    assert exact_match(reply, answer)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("7", "007"),
        ("007", "7"),
        ("3.1", "3.10"),
        ("44", "+44"),
        ("2000", "2E3"),
        ("", "0"),
        ("(5)", "5"),
        ("Masse", "Maße"),
        (r"At first I got \boxed{3}, but the answer is 4", "3"),
        ("```\nyes\n```\nThat was wrong. Answer: no", "yes"),
        ("<think>Perhaps the answer is yes", "yes"),
        ("12345678901234567891", "12345678901234567890"),
        ("1,5", "15"),
        (".5", "5"),
        ("false", "no"),
        ("null", "None"),
        ("", "NA"),
        ("", "."),
        ("C", "C++"),
        ("x2", "x²"),
        ("not billing", "billing"),
        ("Answer: billing or delivery", "billing"),
        ("Answer: yes\nAnswer: no", "yes"),
        ("<think>yes</think>", "yes"),
        ('{"a": 1}', {"a": True}),
        ('{"a": 1, "b": 2}', {"a": 1}),
        ("[2, 1]", [1, 2]),
        ("1", [1, 2]),
        pytest.param("[" * 100_000, [], id="deep"),
    ],
)
def test_a_wrong_reply_is_not_normalised_into_the_answer(reply, answer):
    assert not exact_match(reply, answer)
