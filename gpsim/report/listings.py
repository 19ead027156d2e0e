"""Trees, explanations and searches as text for a terminal."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from gpsim.core.text import shown
from gpsim.formulas.formula import READABLE, Formula, node_name
from gpsim.model.decision.rules import RULES
from gpsim.model.decision.voting import VOTES
from gpsim.report.printing import table


def tree(formula: Formula) -> str:
    parents = formula.parents()
    left, stems, lines = Counter(parents), {-1: ""}, []
    for i, (node, parent) in enumerate(zip(formula.nodes, parents, strict=True)):
        left[parent] -= 1
        branch, stem = ("", "") if parent < 0 else ("├─ ", "│  ") if left[parent] else ("└─ ", "   ")
        lines.append(stems[parent] + branch + shown(node_name(node)))
        stems[i] = stems[parent] + stem
    return "\n".join(lines)


def classes(facts: dict[str, Any], exact: bool) -> str:
    """All that is known about each class of `inspection.describe_model`."""
    return "\n\n\n".join("\n\n".join(_class(facts, label, exact)) for label in facts["formulas"])


def _class(facts: dict[str, Any], label: str, exact: bool) -> Iterator[str]:
    own, text = facts["formulas"][label], facts["formulas" if exact else "simplified"][label]
    yield f"{shown(label)}: {text}" + f"\nSimplified from {own}" * (text != own)
    if len(formula := Formula.parse(text)) <= READABLE:
        yield tree(formula)
    figures = facts["sizes"][label], facts["ffp4"][label], facts["validation_ffp4"][label]
    yield "Nodes: {}. FFP4: {} in training, {} in validation.".format(*map(shown, figures))
    if losses := facts["importance"][label]:
        yield table(("descriptor", "FFP4 lost without it"), losses.items())
    rows = []
    for number, other in enumerate(facts["candidates"][label], 1):
        name = f"{number} (in use)" if other["formula"] == own else number
        rows.append((name, other["size"], other["ffp4"], other["validation_ffp4"], other["formula"]))
    yield table(("candidate", "nodes", "FFP4", "validation", "formula"), rows, left=(0, 4))


def explanation(facts: dict[str, Any]) -> str:
    """What `explanation.explain` found for one item."""
    reasons = _by_stack if "terms" in facts else _by_vote
    unit = RULES[facts["decision"]].unit
    header = "descriptor", f"lead lost without it, in {unit}", "decision without it"
    descriptors = table(header, map(dict.values, facts["descriptors"]), left=(0, 2))
    return "\n\n".join([*reasons(facts), _voters(facts["formulas"]), descriptors])


def _by_stack(facts: dict[str, Any]) -> Iterator[str]:
    winner, second = shown(facts["predicted"]), shown(facts["runner_up"])
    yield (
        f"{shown(facts['id'])}: {winner}, with probability {facts['score']:.3f}. Decision rule: stack.\n"
        f"It leads {second} by {facts['lead']:.3f} in log-odds, which is the sum of these terms."
    )
    terms = sorted(facts["terms"].items(), key=lambda term: -term[1])
    yield table(("term", "adds"), (term for term in terms if term[1]))
    yield "The references that the kernels find most alike:"
    yield table(("reference", "class", "likeness"), map(dict.values, facts["references"]), left=(0, 1))
    counted = any(facts["terms"][name] for name in VOTES)
    yield _tally(facts["votes"]) + ("" if counted else " Their votes added nothing to that lead.")


def _by_vote(facts: dict[str, Any]) -> Iterator[str]:
    winner, second, votes = shown(facts["predicted"]), shown(facts["runner_up"]), facts["votes"]
    tally = _tally(votes)
    if votes.get(facts["runner_up"]) == votes[facts["predicted"]]:
        rule = "has more neighbours over all formulas" if facts["lead"] else "has the earlier first reference"
        tally += f" {winner} ties with {second}, and {rule}."
    share = f"{facts['score']:.0%} of the votes"
    yield f"{shown(facts['id'])}: {winner}, with {share}. Decision rule: {facts['decision']}.\n{tally}"


def _tally(votes: dict[Any, int]) -> str:
    counts = ", ".join(f"{count} for {shown(label)}" for label, count in votes.items())
    return f"The formulas vote {counts}."


def _voters(formulas: list[dict[str, Any]]) -> str:
    rows = []
    for entry in formulas:
        shares = (f"{name} {share:.0%}" for name, share in entry["descriptors"].items() if share >= 0.05)
        neighbours = (f"{shown(near['id'])} ({shown(near['label'])})" for near in entry["neighbours"])
        rows.append((entry["class"], entry["vote"], ", ".join(shares), ", ".join(neighbours)))
    return table(("formula of", "votes for", "near by", "neighbours"), rows, left=range(4))


def search_verdict(metrics: dict[str, Any]) -> str:
    if not metrics["scored"]:
        return ""
    return (
        f"MAP {metrics['map']:.4f} and precision at {metrics['k']} {metrics['precision_at_k']:.4f}, "
        f"over the queries that have a known class and did not train the model ({metrics['scored']})."
    )
