"""Holds the report's buckets against what the referee saw."""

from collections import Counter
from dataclasses import dataclass, field

# The referee knows every block of these, so one that it does not know cannot be in them.
FULLY_KNOWN = {"parameter", "gradient", "optimizer", "activation"}
LATER = {"gradient", "activation"}


@dataclass
class Score:
    moment: str
    live: int = 0
    truth: Counter = field(default_factory=Counter)  # bytes by bucket
    reported: Counter = field(default_factory=Counter)
    mistakes: Counter = field(default_factory=Counter)  # bytes by description

    def add(self, row, truth):
        size = int(row["bytes"])
        self.live += size
        self.truth[truth] += size
        self.reported[row["bucket"]] += size
        if not is_right(truth, row["bucket"]):
            where = " ".join(row[key] for key in ("dtype", "shape", "operator", "module", "line"))
            self.mistakes[f"{truth} taken for {row['bucket']}: {where}"] += size

    @property
    def named(self):
        """The share that the referee could name. Of the rest it knows only what it is not."""
        return 1 - self.truth[None] / self.live

    @property
    def share(self):
        return 1 - sum(self.mistakes.values()) / self.live


def is_right(truth, bucket):
    return bucket in truth.split("|") if truth else bucket not in FULLY_KNOWN


def blocks_of(looks, rows):
    """Each look's blocks as (row number, truth). A live block is the latest at its address."""
    latest, taken = {}, 0
    for look in looks:
        latest.update((int(rows[i]["address"]), i) for i in range(taken, look["allocations"]))
        taken = look["allocations"]
        for address, size, _ in look["blocks"]:
            assert int(rows[latest[address]]["bytes"]) == size
        yield [(latest[address], truth) for address, _, truth in look["blocks"]]


def scores(looks, rows):
    """A Score for each look."""
    seen = list(blocks_of(looks, rows))
    # A gradient is what ends up in .grad, and an activation what is saved, also before that.
    later = {i: truth for blocks in seen for i, truth in blocks if truth in LATER}
    result = [Score(look["moment"]) for look in looks]
    for score, blocks in zip(result, seen):
        for i, truth in blocks:
            score.add(rows[i], truth or later.get(i))
    return result


def worst_by_moment(all_scores):
    moments = dict.fromkeys(score.moment for score in all_scores)
    return {
        moment: min((s for s in all_scores if s.moment == moment), key=lambda score: score.share)
        for moment in moments
    }
