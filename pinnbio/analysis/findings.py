"""What to distrust in a fit, as typed values. Only report/findings.py turns them into sentences."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any


class Kind(StrEnum):
    """The kinds of finding. A comment names what a kind's subjects are, if it has any."""

    # The data
    NOT_FITTED = auto()
    ZERO_AT_DOSE = auto()
    LEFT_OUT_AT_ZERO = auto()
    LATE_FIRST_MEASUREMENT = auto()
    SHORT_INPUT = auto()  # inputs

    # The search
    GPU_FAILED = auto()
    MEMBERS_REJECTED = auto()  # the checks that they failed
    NO_ANSWER = auto()
    BETTER_FROM_PROFILES = auto()
    ANSWER_FROM_BASELINE = auto()  # the baseline
    EXPLORATORY = auto()
    UNCONFIRMED_OPTIMUM = auto()
    WORSE_OPTIMA = auto()
    REJECTED_FITS_BETTER = auto()

    # The fit
    NOT_A_SOLUTION = auto()  # a method
    NO_CHANGE = auto()  # the observables
    EXPLAINS_LITTLE = auto()
    LACK_OF_FIT = auto()  # observables
    LARGE_RESIDUALS = auto()  # an observable
    OUTLIERS = auto()  # observables
    PATTERN_UNTESTED = auto()

    # The estimates. Their subjects are parameters and definitions.
    NOT_REPORTED = auto()
    NO_VALUE = auto()
    NO_PATH = auto()
    NO_INTERVALS = auto()
    UNDETERMINED = auto()
    ONE_SIDED = auto()
    OTHER_OPTIMUM = auto()
    PROFILES_FAILED = auto()
    PROFILES_CUT_SHORT = auto()
    BANDS_FAILED = auto()
    BANDS_CUT_SHORT = auto()
    CONFOUNDED = auto()
    ON_BOUND = auto()
    FROM_PRIOR = auto()
    FROM_SMOOTHING = auto()
    NETWORK_ESTIMATES = auto()

    # The posterior. Its subjects are columns of the draws.
    POSTERIOR_OPEN = auto()
    NO_POSTERIOR = auto()
    NOT_CONVERGED = auto()
    DIVERGENCES = auto()
    OTHER_MODE = auto()
    POOLED_POSTERIOR = auto()

    # Populations
    RANDOM_BY_DEFAULT = auto()  # parameters
    UNSOLVED_SUBJECTS = auto()  # some of those subjects
    TYPICAL_SUBJECT_REJECTED = auto()  # the gates that it failed
    STILL_IMPROVING = auto()
    MIRROR_IMAGE = auto()  # the parameters that differ there
    ROUGH_INTEGRAL = auto()
    NO_VARIATION = auto()  # SDs
    FULL_CORRELATION = auto()  # correlations
    SEEM_CORRELATED = auto()  # two parameters
    HIGH_SHRINKAGE = auto()  # SDs
    LINEAR_INTERVALS = auto()  # estimates

    # Cross-validation
    BASELINE_WINS = auto()  # an observable
    FOLD_WITHOUT_ANSWER = auto()

    # A note in a run's folder, of which only the words are known
    RECORDED = auto()


@dataclass(frozen=True)
class Finding:
    """One thing to distrust in one group's fit.

    Its `details` are the figures that its sentence quotes. They are plain values, since checkpoints keep them as JSON.
    """

    kind: Kind
    subjects: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RunFinding:
    """A finding of a whole run. With `each`, it stands for all findings of its kind, with the first as an example."""

    example: Finding
    groups: Sequence[str] = ()  # the names of the groups that have such a finding
    groups_by_subject: Mapping[str, int] = field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        return self.example.kind


def merged(findings: Iterable[tuple[str, Finding]]) -> list[RunFinding]:
    """Merge findings by kind, given each with its group's name. A group counts once, however many of them it has."""
    by_kind: dict[Kind, list[tuple[str, Finding]]] = {}
    for group, finding in findings:
        by_kind.setdefault(finding.kind, []).append((group, finding))
    return [_merged_kind(alike) for alike in by_kind.values()]


def _merged_kind(alike: Sequence[tuple[str, Finding]]) -> RunFinding:
    groups = dict.fromkeys(group for group, _ in alike)
    pairs = dict.fromkeys((group, subject) for group, finding in alike for subject in finding.subjects)
    groups_by_subject = Counter(subject for _, subject in pairs)
    _, example = alike[0]
    return RunFinding(example, list(groups), dict(groups_by_subject.most_common()))
