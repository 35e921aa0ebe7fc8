"""The scripted model of all three tools. Every reply takes as long, and rests on the prompt alone."""

import itertools
import json
import re

from benchmarks.speed.problem import world
from tests.support.model_server import Raw, Received, completion

CHARACTERS_PER_TOKEN = 4
PROPOSAL_TOKENS = 800
"""What a proposal is billed as, since EvoAlloc's allocator may spend a share of a run's tokens."""
_PARENT = re.compile(r"(?m)^# (?:The current program: .*|Current Program|Current program)$")
"""The parent's heading in the prompts of EvoAlloc, OpenEvolve and ShinkaEvolve."""
_CANDIDATE = re.compile(r"(?s)\n# Candidate (\S+)\n(.*?)(?=\n# Candidate |$)")


class Model:
    """A script for `ModelServer`."""

    def __init__(self, seed: int) -> None:
        self._seed, self._numbers = seed, itertools.count()
        self.proposals: list[world.Program] = []

    def __call__(self, request: Received) -> Raw:
        if request.schema:
            reply, unseen = json.dumps(allocate(request.schema, request.user)), 0
        elif request.user.startswith("# Earlier lessons"):
            reply, unseen = "- Try another edit.", 0
        else:
            reply, unseen = self._propose(request.user), PROPOSAL_TOKENS
        read = len(request.system + request.user) // CHARACTERS_PER_TOKEN
        written = max(unseen, len(reply) // CHARACTERS_PER_TOKEN)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        return Raw(body=completion(reply, usage=usage), delay=world.REPLY_SECONDS)

    def _propose(self, prompt: str) -> str:
        parent = parent_in(prompt)
        child = world.child(parent, self._seed, next(self._numbers))
        self.proposals.append(child)
        head = "DESCRIPTION: Another edit.\n<NAME>edit</NAME>\n<DESCRIPTION>Another edit.</DESCRIPTION>\n"
        if "<<<<<<< SEARCH" in prompt:
            return (
                f"{head}<<<<<<< SEARCH\n{world.line(parent)}\n=======\n{world.line(child)}\n>>>>>>> REPLACE"
            )
        return f"{head}```python\n{world.text(child)}```"


def parent_in(prompt: str) -> world.Program:
    """The program to be edited. Others come before it in the peers' prompts, and after it in EvoAlloc's."""
    _, below = _PARENT.split(prompt)
    return world.parse(below)


def allocate(schema: str, prompt: str) -> dict[str, object]:
    """For EvoAlloc's allocator: it races every candidate, and continues one that is shown to be ahead."""
    if schema == "experience_update":
        return {"operations": []}
    if schema == "strategy_update":
        return {"selectivity": "medium", "text": "Race each candidate, and continue those that are ahead."}
    answers = []
    for name, said in _CANDIDATE.findall(prompt):
        seen = re.search(r"score (\S+) to its (\S+)\.", said)
        ahead = seen and float(seen[1]) > float(seen[2])
        action = "PARTIAL_EVAL" if schema == "decision" else "CONTINUE" if ahead else "STOP"
        challenger = {"challenger": action} if "# Challenger" in prompt else {}
        answers.append({"id": name, "reason": "By its results so far.", "action": action, **challenger})
    return {"answers": answers}
