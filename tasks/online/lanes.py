"""Either online learner at several L1 strengths, behind one interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from lassoflow.configs.online import OnlineConfig
from lassoflow.solvers.csr import CsrBlock
from lassoflow.solvers.errors import InputError
from lassoflow.solvers.online import (
    FTRLSettings,
    FTRLState,
    FTRLTrace,
    LazySettings,
    LazyState,
    OnlineState,
)

SQUARED_GRADIENT = 0.25  # of one row, at even odds


def learner_settings(config: OnlineConfig) -> list[FTRLSettings] | list[LazySettings]:
    """One FTRL state holds every lane; a lazy state holds one."""
    if config.learner == "ftrl":
        return [
            FTRLSettings(config.alpha, config.beta, config.l1s, config.ridge, config.fit_intercept)
        ]
    if config.trace:
        raise InputError(f"online.trace needs the learner ftrl: {config.learner} has no z or n")
    rest = config.ridge, config.eta0, config.schedule, config.fit_intercept
    return [LazySettings(config.learner, l1, *rest) for l1 in config.l1s]


@dataclass(frozen=True)
class Lanes:
    states: Sequence[OnlineState]

    @classmethod
    def start(
        cls,
        config: OnlineConfig,
        n_features: int,
        coef: sp.csr_matrix | None = None,
        intercept: float = 0.0,
    ) -> Self:
        rows = 0 if coef is None else config.start_rows
        return cls(
            [
                FTRLState.start(n_features, settings, coef, intercept, rows * SQUARED_GRADIENT)
                if isinstance(settings, FTRLSettings)
                else LazyState.start(n_features, settings, coef, intercept, rows)
                for settings in learner_settings(config)
            ]
        )

    @classmethod
    def from_arrays(cls, config: OnlineConfig, arrays: Mapping[str, np.ndarray]) -> Self:
        """The saved lanes, which learn under `config` from here on."""
        states: list[OnlineState] = []
        for k, settings in enumerate(learner_settings(config)):
            prefix = f"learner{k}."
            own = {
                key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)
            }
            states.append((FTRLState if config.learner == "ftrl" else LazyState).from_arrays(own))
            states[-1].adopt(settings)
        return cls(states)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"learner{k}.{key}": array
            for k, state in enumerate(self.states)
            for key, array in state.to_arrays().items()
        }

    def learn(self, block: CsrBlock, traced: Sequence[int]) -> tuple[np.ndarray, FTRLTrace | None]:
        """Each row's margins from before its step, of shape (rows, lanes), and a trace if asked."""
        if traced and isinstance(self.states[0], FTRLState):
            return self.states[0].learn_traced(block, traced)
        return np.hstack([state.learn(block) for state in self.states]), None

    def in_use(self, features: np.ndarray) -> np.ndarray:
        return np.logical_or.reduce([state.in_use(features) for state in self.states])

    def weights(self) -> tuple[sp.csr_matrix, np.ndarray]:
        """The coefficients, lanes × features, and the intercepts."""
        coefs = sp.vstack([state.coefs() for state in self.states], format="csr")
        return coefs, np.concatenate([state.intercepts for state in self.states])

    @property
    def rows_seen(self) -> int:
        return self.states[0].rows_seen

    @property
    def progressive_losses(self) -> np.ndarray:
        return np.concatenate([state.progressive_losses for state in self.states])
