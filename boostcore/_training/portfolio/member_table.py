"""The table of a portfolio's members, which `members_` returns and `verbose` prints."""

from collections.abc import Sequence
from typing import Literal, TypedDict

# Why a member's training ended.
type StopReason = Literal["converged", "n_estimators", "pruned", "time_limit", "callback"]


class MemberRecord(TypedDict):
    """One row of the table. It has only built-in types, because estimators pickle it."""

    name: str
    n_rounds: int
    stop_reason: StopReason
    loss: float  # on the held-out rows
    average_loss: float  # of the weighted average of the members up to this one
    weight: float  # in the final model


def format_member_table(records: Sequence[MemberRecord]) -> list[str]:
    """Return the lines of the table, with a header and aligned columns."""
    rows = [("member", "stop reason", "rounds", "loss", "average loss", "weight")]
    rows += [
        (
            record["name"],
            record["stop_reason"],
            f"{record['n_rounds']:,}",
            f"{record['loss']:.5g}",
            f"{record['average_loss']:.5g}",
            f"{record['weight']:.2f}",
        )
        for record in records
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{text:{alignment}{width}}"
            for text, alignment, width in zip(row, "<<>>>>", widths, strict=True)
        )
        for row in rows
    ]
