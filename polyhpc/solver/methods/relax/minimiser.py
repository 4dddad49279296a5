"""Preconditioned L-BFGS on the sphere, with a safeguard that the energy falls.

The recursion runs on the products between past steps and gradients, never on the fields, so an
iteration reads the history just twice. Every decision is a `where` over the slots: each case of a
batch goes its own way, and a GPU never waits for the host. The notation is that of `Backend`, with
yᵢ = gᵢ − gᵢ₊₁.
"""

import itertools

import numpy as np

from polyhpc.solver.backends.interface import Backend, PerSlot

# Two pairs. Three save no evaluations and six save 6%, and each adds memory traffic.
POINTS = 3
_PAIRS = POINTS - 1
# No step turns m at any voxel by more, so that none leaps from one minimum's basin into another's.
LONGEST_TURN_RADIANS = 0.2
# The preconditioner is exact for short waves, so steps scaled by two or more would make them grow.
_LARGEST_FITTED_SCALE = 1.6


class Minimiser:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._xp = backend.xp
        zeros = backend.zeros
        self._max_evaluations = backend.problem.numerics.max_evaluations
        self._rounding = 8 * float(np.finfo(backend.problem.dtype).eps)

        self.energies = zeros(5)
        self.torque = zeros()
        self.evaluations = zeros()
        self.converged = zeros() > 0
        self.finished = zeros() == 0

        self._tolerance = zeros()
        self._settled_slope = zeros()
        self._steps = zeros()  # since the history was last dropped
        self._scale = zeros()  # of the preconditioner: L-BFGS' γ
        self._first_scale = zeros()  # the same, for a step with no history
        self._rise = zeros()  # of the energy, above the last accepted point
        self._rejections = zeros()
        self._slope = zeros()  # s₀·g₁
        self._sg = zeros(_PAIRS)  # sᵢ·g₀
        self._sy = zeros(_PAIRS, _PAIRS)  # sᵢ·yⱼ, for i ≥ j
        self._zg = zeros(POINTS, POINTS)  # zᵢ·gⱼ
        self._age = zeros(_PAIRS)
        for age in range(_PAIRS):
            self._age[:, age] = age

        self._decide = backend.fuse(Minimiser._next_step)  # unbound: a cycle would hold the fields

    def restart(self, slot: int, applied: float, thorough: bool) -> None:
        """Minimise from this slot's present point, at a field in Ms."""
        problem = self._backend.problem
        self._tolerance[slot] = problem.torque_at_rest(applied, thorough)
        # Near an instability even a small torque can turn m a long way, so the last step must be
        # small too.
        last_step_radians = problem.numerics.torque_tolerance * (1 if thorough else 10)
        self._settled_slope[slot] = problem.curvature(applied) * last_step_radians**2
        self.converged[slot] = self.finished[slot] = False
        self._first_scale[slot] = 1
        for forgotten in (self.evaluations, self._steps, self._slope, self._sg, self._sy, self._zg):
            forgotten[slot] = 0

    def run(self) -> None:
        """Iterate until a slot may have finished."""
        backend = self._backend
        unchecked = backend.unchecked_iterations
        for _ in range(unchecked) if unchecked else itertools.count():
            step = self._decide(self, *backend.evaluate(), *backend.precondition())
            if not unchecked and self.finished.any():
                return
            self._slope = backend.advance(*step)

    def _next_step(
        self, energies: PerSlot, torque: PerSlot, sg: PerSlot, zg: PerSlot
    ) -> tuple[PerSlot, PerSlot]:
        xp, where = self._xp, self._xp.where
        self._remember(sg, zg)
        along_s, along_z = self._quasi_newton()

        # A change lost in rounding is taken from the slopes at the step's two ends instead.
        change = (energies - self.energies).sum(-1)
        noise = self._rounding * (1 + abs(energies).sum(-1))
        change = where(abs(change) > noise, change, (self._slope + sg[:, 0]) / 2)
        rise = where(self._steps > 0, self._rise + change, 0)
        rejected = rise > 0
        self._rise = where(rejected, rise, 0)
        self._rejections = where(rejected, self._rejections + 1, 0)

        # A small torque alone may be a saddle, or a minimum above the last accepted point.
        in_a_hollow = (self._steps > 0) & (self._sy[:, 0, 0] >= 0) & (rise < self._settled_slope)
        settled = (torque < self._tolerance) & (abs(self._slope) < self._settled_slope)
        self._record(energies, torque, at_rest=in_a_hollow & settled)

        # After one rise, go back to the least of a parabola. After two, go back to the accepted
        # point, and start afresh with a shorter step.
        give_up = self._rejections > 1
        kept = xp.clip(-self._slope / (2 * abs(change - self._slope) + 1e-300), 0.1, 0.5)
        back = where(self._age == 0, kept[:, None] - 1, 0)
        back = where(give_up[:, None] & (self._age < 2), -1, back)
        recovered = xp.clip(1.1 * self._first_scale, 0, 1)
        self._first_scale = where(give_up, self._first_scale / 4, recovered)
        self._steps = where(give_up, 0, self._steps + 1)

        rejected, idle = rejected[:, None], self.finished[:, None]
        return where(idle, 0, where(rejected, back, along_s)), where(idle | rejected, 0, along_z)

    def _record(self, energies: PerSlot, torque: PerSlot, at_rest: PerSlot) -> None:
        where, done = self._xp.where, self.finished
        self.energies = where(done[:, None], self.energies, energies)
        self.torque = where(done, self.torque, torque)
        self.evaluations = where(done, self.evaluations, self.evaluations + 1)
        self.converged = where(done, self.converged, at_rest)
        spent = self.evaluations >= self._max_evaluations
        self.finished = done | at_rest | spent | ~self._xp.isfinite(torque)

    def _remember(self, sg: PerSlot, zg: PerSlot) -> None:
        roll = self._xp.roll
        sg_before = roll(self._sg, 1, 1)
        sg_before[:, 0] = self._slope
        self._sg = sg
        self._sy = roll(self._sy, (1, 1), (1, 2))
        self._sy[:, :, 0] = sg - sg_before
        self._zg = roll(self._zg, (1, 1), (1, 2))
        self._zg[:, 0, :] = zg
        self._zg[:, :, 0] = zg

    def _quasi_newton(self) -> tuple[PerSlot, PerSlot]:
        """The two-loop recursion, giving −Hg as multiples of the sᵢ and the zᵢ."""
        xp, where = self._xp, self._xp.where
        yz = self._zg[:, :-1] - self._zg[:, 1:]
        sy = self._sy.diagonal(0, 1, 2)
        usable = (self._age < self._steps[:, None]) & (sy > 0)
        rho = where(usable, 1 / where(usable, sy, 1), 0)

        ypy = yz[:, 0, 0] - yz[:, 0, 1]
        fitted = usable[:, 0] & (ypy > 0)
        # Where the energy curves downwards, a longer step leaves the ridge sooner.
        longer = xp.clip(4 * self._scale, 0, 1e4)
        best = xp.clip(sy[:, 0] / where(fitted, ypy, 1), 0, _LARGEST_FITTED_SCALE)
        scale = where(fitted, best, longer)
        self._scale = where(self._steps > 0, scale, self._first_scale)

        alpha = xp.zeros_like(rho)
        for i in range(_PAIRS):
            alpha[:, i] = rho[:, i] * (self._sg[:, i] - (self._sy[:, i] * alpha).sum(-1))
        along_z = xp.zeros_like(self._zg[:, 0])
        along_z[:, 0] = -1
        along_z[:, :-1] += alpha
        along_z[:, 1:] -= alpha
        along_z = along_z * self._scale[:, None]
        y_direction = (yz * along_z[:, None]).sum(-1)
        along_s = xp.zeros_like(rho)
        for i in reversed(range(_PAIRS)):
            beta = rho[:, i] * (y_direction[:, i] + (self._sy[:, :, i] * along_s).sum(-1))
            along_s[:, i] = -alpha[:, i] - beta
        return along_s, along_z
