"""Putting any embedding model's cosines on one scale, by trying it on a few texts whose relation is known.

Models differ widely: one gives unrelated texts a cosine of 0.05, and another 0.75.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

# A prompt, the note that answers it, and their cosine under the default model.
PROBES = [
    ("pictures show sideways", "Uploaded photos are rotated by their EXIF data.", 0.40),
    ("login keeps expiring", "Session tokens last fifteen minutes.", 0.46),
    ("how do we ship a release", "Pushing a version tag deploys to production.", 0.45),
    ("the totals are off by a cent", "Money is stored as integers, never as floats.", 0.33),
    ("add a column to the table", "Schema changes need a database migration.", 0.17),
    ("emails never arrive", "Outgoing mail is sent through an SMTP relay.", 0.44),
    ("the suite fails at random", "Flaky tests share one temporary folder.", 0.25),
    ("translate the menu into French", "Interface strings live in locale files.", 0.28),
]
_RELATED = fmean(cosine for _, _, cosine in PROBES)
_UNRELATED = 0.03  # the mean for a prompt and the other notes
_TOLERANCE = 0.05  # quantised arithmetic differs between processors


@dataclass(frozen=True)
class Calibration:
    is_default: bool = True  # it answers as the model does for which the gate was fitted
    is_useful: bool = True  # it tells related texts from unrelated ones
    slope: float = 1.0
    offset: float = 0.0

    def scaled(self, cosine: float) -> float:
        return min(1.0, self.slope * cosine + self.offset)


def calibrate(cosine_of: Callable[[str, str], float]) -> Calibration:
    table = [[cosine_of(prompt, note) for _, note, _ in PROBES] for prompt, _, _ in PROBES]
    own = [row[place] for place, row in enumerate(table)]
    if all(abs(found - known) < _TOLERANCE for found, (_, _, known) in zip(own, PROBES, strict=True)):
        return Calibration()
    related = fmean(own)
    unrelated = fmean(cosine for place, row in enumerate(table) for cosine in row[:place] + row[place + 1 :])
    answered = sum(cosine == max(row) for cosine, row in zip(own, table, strict=True))
    if answered <= len(PROBES) / 2 or related <= unrelated:
        return Calibration(is_default=False, is_useful=False)
    slope = (_RELATED - _UNRELATED) / (related - unrelated)
    return Calibration(is_default=False, slope=slope, offset=_RELATED - slope * related)
