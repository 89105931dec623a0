"""What `lassoflow show` prints: a model's account, for a terminal that is 100 cells wide."""

import textwrap
from collections.abc import Sequence

import numpy as np

from lassoflow.cli.terminal import show_table
from lassoflow.core.errors import counted, printable
from lassoflow.models.effects.account import Account, ColumnEffect, Level, Scores, Seen
from lassoflow.models.effects.phrases import amount, ends, fitted, summary_rows

WIDTH, MOST_COLUMNS, MOST_LEVELS = 100, 40, 25
_SEEN = "rows", "outcome"


def show_account(account: Account) -> None:
    _say(*_introduction(account))
    if account.columns:
        print()
        header = ["column", "importance" * bool(account.seen), "how it acts"]
        show_table(header, summary_rows(account, MOST_COLUMNS), "<><")
        _say_rest(len(account.columns) - MOST_COLUMNS, "column")
    for column in account.columns[:MOST_COLUMNS]:
        _show_column(account, column)
    if account.joint:
        rows = [
            [
                fitted(term.name, 40 if account.outputs else 66),
                _scores(account, term.weight, 7),
                *_seen(account, term.seen),
            ]
            for term in account.joint[:MOST_LEVELS]
        ]
        _show(["rules and crosses", "weight", *_SEEN], rows)
        _say_rest(
            len(account.joint) - len(rows) + account.unlisted, "rule or cross", "rules or crosses"
        )


def _introduction(account: Account) -> list[str]:
    lines = [f"Scores are the {account.unit}."]
    if seen := account.seen:
        base = "" if account.outputs else f", which scores {amount(account, account.base[0])}"
        outcome = _seen(account, seen)[1]
        lines += [
            f"Effects are measured from the average of {counted(seen.rows, 'training row')}{base}.",
            *[f"Their outcome is {outcome}."] * bool(outcome and not account.outputs),
            "A column's importance is how far it moves a row's score, on average.",
        ]
    if any(level.overall for column in account.columns for level in column.levels):
        lines.append(
            'An "effect" is the column\'s own. "Overall" is what those rows get on average, with '
            "the column's shares of rules, crosses and trees."
        )
    if account.outputs:
        lines.append(
            "Only the classes that gain and lose the most are shown, and the commonest as outcome."
        )
    return [*lines, *account.notes]


def _show_column(account: Account, column: ColumnEffect) -> None:
    levels = [level for level in column.levels if not level.seen or level.seen.rows]
    kept = np.arange(len(levels))
    if column.kind == "number" and levels and levels[0].seen:
        kept = np.argsort([-level.seen.share for level in levels if level.seen], kind="stable")
    shown = [levels[at] for at in sorted(kept[:MOST_LEVELS])]
    has_effect = any(any(level.effect) for level in levels)
    has_overall = not (account.outputs and has_effect)  # for many classes only one has room
    width = 22 if account.outputs else 44
    rows = [
        [
            fitted(level.name, width),
            _effect(account, level) if has_effect else "",
            _scores(account, level.overall) if level.overall and has_overall else "",
            *_seen(account, level.seen),
        ]
        for level in shown
    ]
    if len(rows) > 1 or column.kind == "terms":
        effect = "weight" if column.kind == "terms" else "effect"
        _show([fitted(column.name, width), effect, "overall", *_SEEN], rows)
        rest = len(levels) - len(rows) + column.unlisted
        _say_rest(rest, "term" if column.kind == "terms" else "level")


def _effect(account: Account, level: Level) -> str:
    scores = [point.scores for point in ends(level)]
    if account.outputs:
        return _scores(account, (*np.mean(scores, axis=0),))
    return " to ".join(dict.fromkeys(_scores(account, own) for own in scores))


def _scores(account: Account, scores: Scores, width: int = 16) -> str:
    """`width` is the most that the name of a class takes."""
    if not account.outputs:
        return amount(account, scores[0])
    extremes = [k for k in dict.fromkeys([np.argmax(scores), np.argmin(scores)]) if scores[k]]
    return ", ".join(
        f"{fitted(account.outputs[k], width)} {amount(account, scores[k])}" for k in extremes
    )


def _seen(account: Account, seen: Seen | None) -> list[str]:
    if not seen or not seen.outcome:
        return [f"{seen.rows:,}" if seen else "", ""]
    most = int(np.argmax(seen.outcome))
    outcome = seen.outcome[most]
    if account.outputs:
        return [f"{seen.rows:,}", f"{fitted(account.outputs[most], 8)} {outcome:.0%}"]
    plain = f"{outcome:,.0f}" if 1000 <= abs(outcome) < 1e12 else f"{outcome:.4g}"
    return [f"{seen.rows:,}", f"{outcome:.1%}" if account.has_classes else plain]


def _show(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A table without its empty columns."""
    filled = [at for at in range(len(header)) if not at or any(row[at] for row in rows)]
    first, *others = ([row[at] for at in filled] for row in [header, *rows])
    print()
    show_table(first, others, "<" + ">" * (len(first) - 1))


def _say_rest(count: int, noun: str, plural: str = "") -> None:
    if count > 0:
        print(f"and {count:,} more {noun if count == 1 else plural or noun + 's'}")


def _say(*sentences: str) -> None:
    print(textwrap.fill(printable(" ".join(sentences)), WIDTH))
