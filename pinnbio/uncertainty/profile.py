"""Profile likelihood: the best fit with one quantity held, followed outwards until the data reject it."""

from dataclasses import dataclass, field

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.descent import Precision, descend
from pinnbio.optimize.member import TIE
from pinnbio.optimize.objective import Objective, Point
from pinnbio.shapes import Floats
from pinnbio.uncertainty.quantities import Interval, Quantity
from pinnbio.uncertainty.wald import Wald

REACH = 14.0  # a factor of a million beyond both the estimate and the start, past which there is no limit
LONGEST_STEP = 4.0
CLOSE = 0.01  # to the threshold's root, from where one Newton step gives the limit
LEAST_POINTS, MAX_POINTS = 4, 30  # on each side


@dataclass(frozen=True)
class _Node:
    at: float  # the quantity's coordinate
    point: Point  # of the objective alone
    slope: float  # of the profile


@dataclass(frozen=True)
class Profile:
    interval: Interval
    path: list[tuple[float, float, Floats]] = field(default_factory=list)  # a value, twice the rise there, and q
    better: Floats | None = None  # coordinates that fit better than the optimum
    cut_short: bool = False  # whether a limit is missing only because the search for it was given up


class Profiler:
    """Profiles around an optimum whose value lies `above` the best one's. With `seek`, a better fit ends one."""

    def __init__(self, wald: Wald, above: float, seek: bool, effort: float) -> None:
        """`effort` is the solver's on one side of one profile, after which it takes no further step."""
        self._effort = effort
        self._wald, self._objective, self._space = wald, Objective(wald.problem), wald.problem.searched
        self._precision = Precision(wald.tolerance, 5e-4, 1e-2, solves=40)
        self._centre = self._objective.at(wald.point.q, wald.tolerance)
        self._floor = self._centre.value - above
        self._better = self._floor - TIE if seek else -np.inf
        self._awake = self._reviving_values()

    def _reviving_values(self) -> Floats:
        """A parameter that was driven to 0 may be needed again, but no gradient in its logarithm says so.

        Each descent therefore starts it where it barely matters.
        """
        effect = np.linalg.norm(self._centre.root, axis=0)
        with np.errstate(all="ignore"):
            awake = np.minimum(self._centre.q + np.log(0.05 / effect), self._space.bounds[1])
        vanished = self._wald.pinned[self._wald.problem.model.searched] & ~self._space.signed & (effect < 0.05)
        return np.where(vanished, awake, -np.inf)

    def _follow(self, quantity: Quantity, node: _Node, target: float) -> Floats:
        """Where the other parameters go, by the curvature at `node`, when the quantity moves to `target`."""
        q, (low, high), gradient = node.point.q, self._space.bounds, quantity.coordinate(node.point.q)[1]
        free = ((q > low) & (q < high)) | (gradient != 0)
        root, step = node.point.root[:, free], np.zeros(len(q))
        _, singular, axes = np.linalg.svd(np.vstack([root, 0.05 * np.eye(free.sum())]), full_matrices=False)
        step[free] = (axes @ gradient[free] / singular**2) @ axes
        with np.errstate(all="ignore"):
            step = np.nan_to_num(step * (target - node.at) / (step @ gradient))
        most = max(2 * abs(target - node.at), 1)
        return np.asarray(np.maximum(q + step.clip(-most, most), self._awake).clip(low, high))

    def _node(self, quantity: Quantity, inner: _Node, target: float) -> _Node:
        """A parameter is held at `target`. A definition is pulled there, and the profile is where it stops."""
        held, (low, high), width = quantity.searched, self._space.bounds, 0.02 * abs(target - inner.at)
        involved = np.flatnonzero(quantity.coordinate(inner.point.q)[1]).tolist()
        plain: dict[bytes, Point] = {}

        def at(q: Floats) -> Point:
            point = self._objective.at(q, self._precision.rtol, held=involved)
            if held is not None:
                return point
            plain[point.q.tobytes()], (coordinate, gradient) = point, quantity.coordinate(point.q)
            if not np.isfinite([coordinate, *gradient]).all():
                raise SolverError("the definition has no finite value")
            return point.pulled(np.array([coordinate - target]) / width, gradient[None] / width)

        q = self._follow(quantity, inner, target)
        if held is not None:
            low, high = low.copy(), high.copy()
            q[held] = low[held] = high[held] = target
        point = descend(at, at(q), (low, high), self._precision)
        if held is not None:
            return _Node(target, point, float(point.gradient[held]))
        point = plain[point.q.tobytes()]
        coordinate, gradient = quantity.coordinate(point.q)
        free = (point.q > low) & (point.q < high)
        along = self._follow(quantity, _Node(coordinate, point, 0), coordinate + width) - np.maximum(
            point.q, self._awake
        )
        return _Node(coordinate, point, float(point.gradient @ along / width) if gradient[free].any() else 0.0)

    def _height(self, node: _Node) -> float:
        """The root of twice the rise, which is nearly linear in the coordinate."""
        return float(np.sqrt(2 * max(node.point.value - self._floor, 0)))

    def _limit(self, quantity: Quantity, side: int, step: float, goal: float, nodes: list[_Node]) -> float | None:
        """The coordinate at which the height reaches `goal`, NaN if it never does, or None if that is not known.

        Adds each point on the way to `nodes`.
        """
        inner, outer, advances = nodes[0], np.nan, 0
        farthest = side * (max(side * inner.at, side * quantity.space.centre[0]) + REACH)
        end = float(np.clip(farthest, *(limit[0] for limit in quantity.space.bounds)))
        target, allowed = inner.at + side * step, self._objective.sampler.work + self._effort
        for count in range(MAX_POINTS):
            if count >= LEAST_POINTS and self._objective.sampler.work > allowed:
                break
            target = side * min(side * target, side * end)
            if side * (target - inner.at) < 1e-12:
                return np.nan if np.isnan(outer) else outer
            try:
                nodes.append(node := self._node(quantity, inner, target))
            except SolverError:
                if abs(target - inner.at) < 0.05 * min(step, 1):
                    return np.nan  # the model fails before the data reject it
                target = (inner.at + target) / 2
                continue
            if node.point.value < self._better:
                return np.nan
            height, moved = self._height(node), side * (node.at - inner.at)
            newton = (
                node.at + (goal - height) * height / node.slope
                if side * node.slope > 0 and height > 0
                else side * np.inf
            )
            if abs(height - goal) < CLOSE * goal:
                return newton if abs(newton - node.at) < 0.1 * abs(node.at - nodes[0].at) else node.at
            if height > goal:
                outer, advances = node.at, 0
            elif target == end or moved < 0.1 * side * (target - inner.at):
                return np.nan  # the second: the parameters' bounds stop a definition
            else:
                inner, advances = node, advances + 1
            if np.isnan(outer):
                target = inner.at + side * min(side * (newton - inner.at), max(3 * moved, 1), LONGEST_STEP)
            elif advances >= 3:  # the outer point may only be a descent that lost the valley after a long step
                target, outer, advances = outer, np.nan, 0
            elif abs(outer - inner.at) < 1e-3 * abs(outer - nodes[0].at):
                return (inner.at + outer) / 2
            else:
                share = (newton - inner.at) / (outer - inner.at)
                target = newton if 0.02 < share < 0.999 else (inner.at + outer) / 2
        return None if np.isnan(outer) else outer

    def __call__(self, quantity: Quantity) -> Profile:
        wald, centre = self._wald, self._centre
        self._objective = Objective(wald.problem)  # which remembers nothing of another profile
        (value, gradient), at = quantity.at(wald.parameters), quantity.coordinate(centre.q)[0]
        if not (quantity.reaches_data and np.isfinite(at)):
            return Profile(Interval())
        freedom, nodes, limits = wald.freedom(gradient), [_Node(at, centre, 0.0)], []
        reach = freedom.quantile * float(wald.se(gradient, np.array(0.0)))
        for side in (-1, 1):
            # Wald's limit is exact for a linear model, and so the best first guess where it is near.
            guess = quantity.space.coordinates(np.array([value + side * reach]))[0]
            step = (
                abs(guess - at)
                if reach < 0.5 * abs(value) or quantity.space.signed[0]
                else np.log1p(reach / (abs(value) or 1))
            )
            first = float(min(step, 3 * LONGEST_STEP if side > 0 and wald.pinned.any() else 2)) if step > 0 else 1.0
            limits.append(self._limit(quantity, side, max(first, 1e-10), freedom.threshold**0.5, nodes))
            if (lowest := min(nodes, key=lambda node: node.point.value).point).value < self._better:
                return Profile(Interval(), better=lowest.q)
        path = [(quantity.value(node.at), self._height(node) ** 2, node.point.q) for node in nodes]
        interval = Interval(*(np.nan if limit is None else quantity.value(limit) for limit in limits))
        return Profile(interval, sorted(path, key=lambda entry: entry[0]), cut_short=None in limits)
