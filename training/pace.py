"""How far a long run is, and about how long it has left."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from lassoflow.training.settings import Settings

# The stages whose time grows with the rows, in order, with their usual shares of a large run.
SHARES = {
    **{"ingest": 10, "build": 10, "search": 18, "prune": 20, "choose": 4, "refine": 1},
    **{"columns": 6, "xgboost": 5, "evaluate": 6, "refit": 20, "register": 6},
}
# With fewer rows, the time goes to what does not grow with them, such as compiling the kernels.
FEWEST_ROWS, LEAST_SECONDS_LEFT = 1_000_000, 20


@dataclass
class Pace:
    """The stages that a run expects and, once they are known, its rows."""

    stages: Collection[str] = ()
    n_rows: int = 0

    @classmethod
    def of(cls, settings: Settings, *left_out: str) -> "Pace":
        wanted = {
            "prune": settings.prunes,
            "columns": settings.measures_columns,
            "xgboost": settings.boost.xgboost.enabled,
            "refit": settings.refits,
        }
        return cls([name for name in SHARES if wanted.get(name, True) and name not in left_out])

    def after(self, name: str, seconds: Mapping[str, float], reused: Collection[str]) -> str:
        """Words to end a stage's last message with, or none if there is little to wait for.

        Examples
        --------
        >>> pace = Pace(["ingest", "build", "search", "prune"], n_rows=10_000_000)
        >>> pace.after("build", {"ingest": 50.0, "build": 70.0}, reused=[])
        '; 34% of the run, about 4 min left'
        """
        timed = [stage for stage in seconds if stage in self.stages and stage not in reused]
        if name not in timed or self.n_rows < FEWEST_ROWS:
            return ""
        later = [stage for stage in [*SHARES][[*SHARES].index(name) + 1 :] if stage in self.stages]
        each = sum(seconds[stage] for stage in timed) / sum(SHARES[stage] for stage in timed)
        if (left := each * sum(SHARES[stage] for stage in later)) < LEAST_SECONDS_LEFT:
            return ""
        spent = sum(seconds.values())
        wait = f"{left / 60:.0f} min" if left >= 90 else f"{round(left, -1):.0f} s"
        return f"; {spent / (spent + left):.0%} of the run, about {wait} left"
