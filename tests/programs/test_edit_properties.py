import contextlib
import random

from hypothesis import given, settings, strategies as st

from evoalloc_core.programs import blocks
from evoalloc_core.programs.edits import UnusableReply, apply_reply

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
S, E = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"


@st.composite
def programs(draw):
    """A program whose lines all differ, and the name of one editable line."""
    code, editable = "", []
    for block in range(draw(st.integers(1, 3))):
        names = [f"v{block}_{line}" for line in range(draw(st.integers(1, 4)))]
        code += "".join(f"fixed{block}_{line}()\n" for line in range(draw(st.integers(0, 2))))
        code += S + "".join(f"{name} = 0\n" for name in names) + E
        editable += names
    return code + draw(st.sampled_from(["", "end()\n"])), draw(st.sampled_from(editable))


@seeded
@given(programs(), st.sampled_from(["", "  ", "\t"]), st.sampled_from(["=", " = ", "  ="]), st.booleans())
def test_a_hunk_and_a_rewrite_mean_the_same(drawn, margin, equals, crlf):
    code, name = drawn
    expected = code.replace(f"{name} = 0", f"{name} = 1")
    hunk = f"<<<<<<< SEARCH\n{margin}{name}{equals}0\n=======\n{margin}{name} = 1\n>>>>>>> REPLACE\n"
    for reply in hunk, f"```\n{expected}```\n":
        assert apply_reply(code, reply.replace("\n", "\r\n" if crlf else "\n")).code == expected


@seeded
@given(programs(), st.sets(st.integers(0, 5)))
def test_lost_markers_are_recovered_exactly_or_not_at_all(drawn, lost):
    code, name = drawn
    expected = code.replace(f"{name} = 0", f"{name} = 1")
    lines = blocks.split_lines(expected)
    markers = [at for at, line in enumerate(lines) if line in (S, E)]
    kept = [line for at, line in enumerate(lines) if at not in markers or markers.index(at) not in lost]
    with contextlib.suppress(UnusableReply):
        assert apply_reply(code, f"```\n{''.join(kept)}```").code == expected


@seeded
@given(programs(), st.text())
def test_any_text_in_any_place_leaves_frozen_text_alone(drawn, text):
    code, name = drawn
    for reply in text, f"```\n{text}\n```", f"<<<<<<< SEARCH\n{name} = 0\n=======\n{text}\n>>>>>>> REPLACE":
        with contextlib.suppress(UnusableReply):
            assert blocks.frozen(apply_reply(code, reply).code) == blocks.frozen(code)


def test_fuzzed_replies_never_crash_or_touch_frozen_text():
    rng = random.Random(0)
    marked = f"import os\n{S}def f():\n\treturn 1\n{E}K = 1\n{S}{E}{S}x = 1\n\nx = 1\n{E}f()"
    noise = ["```", "```py", "=======", "<<<<<<< SEARCH", ">>>>>>> REPLACE", "<think>", "</think>", "", " "]
    noise += ["\r", "\x0c", "\u2028", "...", "DESCRIPTION:", "    y = 2", *marked.split("\n")]
    applied = 0
    for _ in range(4000):
        code = rng.choice([marked, marked.replace("\n", "\r\n"), "x = 1\n", "", S + E])
        lines = code.splitlines()
        at = rng.randrange(len(lines) + 1)
        quoted = lines[at : at + rng.randint(1, 3)]
        hunk = ["<<<<<<< SEARCH", *quoted, "=======", *quoted, "z = 3", ">>>>>>> REPLACE"]
        reply = rng.choice([hunk, ["```", *lines, "```"], ["```", *quoted, "```"], lines])
        for _ in range(rng.randint(0, 4)):
            at = rng.randrange(len(reply) + 1)
            reply[at : at + rng.randint(0, 2)] = rng.choices(noise, k=rng.randint(0, 2))
        with contextlib.suppress(UnusableReply):
            assert blocks.frozen(apply_reply(code, "\n".join(reply)).code) == blocks.frozen(code)
            applied += 1
    assert applied > 200
