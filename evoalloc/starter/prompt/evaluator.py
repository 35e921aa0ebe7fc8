"""Asks the solver model about one example of the table, with a candidate prompt, and has the reply judged."""

import re
from pathlib import Path
from typing import Any

from judge import judge

from evoalloc.kit import solver

PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}|\{(\w+)\}")
MARKER = re.compile(r"^.*EVOLVE-BLOCK-(START|END).*\n?", re.MULTILINE)
OURS = {"question", "inputs", "answer", "answers"}  # every example has these, besides further columns


def evaluate_instance(program_path: str, example: dict[str, Any]) -> dict[str, Any]:
    """A prompt's score is the mean of these scores. The feedback on its worst ones goes to the proposer."""
    prompt = MARKER.sub("", Path(program_path).read_text("utf-8"))
    named = {(double or single).lower() for double, single in PLACEHOLDER.findall(prompt)}
    if hidden := sorted(named & example.keys() - OURS):  # such a column may give the answer away
        return {"valid": False, "feedback": f"{{{hidden[0]}}} is no input: see questions.question_column."}
    system, message = messages(prompt, named, example)
    reply = solver(message, system=system, temperature=0)
    score, remark = judge(reply, example)
    said = short(reply) or "(empty, as when reasoning uses up solver.max_tokens)"
    feedback = f"{remark}\nInput: {short(example['question'])}\nReply: {said}"
    return {"score": float(score), "feedback": feedback if score < 1 else "", "prompt_length": len(prompt)}


def messages(prompt: str, named: set[str], example: dict[str, Any]) -> tuple[str, str]:
    """The system message and the user's. A prompt with no placeholder for an input is the first of them."""
    inputs = example["inputs"]
    values = {"question": example["question"], "input": example["question"], **inputs}
    if named.isdisjoint(values):
        return prompt, example["question"]
    filled = PLACEHOLDER.sub(lambda found: values.get((found[1] or found[2]).lower(), found[0]), prompt)
    has_all = any(values.get(name) == example["question"] for name in named)
    unplaced = [f"{name}: {text}" for name, text in inputs.items() if name not in named and not has_all]
    return "", "\n\n".join([filled.strip(), *unplaced])


def short(text: str, limit: int = 300) -> str:
    """Its start and its end, where a reply has its answer."""
    return text.strip() if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
