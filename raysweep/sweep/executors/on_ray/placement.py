"""Whether a trial asks for a share of a GPU or for a core alone, decided as late as can be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

Needs = dict[str, float]


@dataclass
class Placement:
    cpus: int
    """For each trial."""
    gpu_share: Callable[[], float]
    totals: Callable[[], Mapping[str, float]]
    """The cluster's resources, as they are now."""
    gpus_may_join: bool
    """Then trials are not all handed to CPUs at once, while there is no GPU."""
    on_gpus: int = 0
    on_cpus: int = 0

    def take(self, *, is_small: bool) -> Needs | None:
        """None if the trial should wait, and be asked about again."""
        share, totals = self.gpu_share(), self.totals()
        cores = totals.get("CPU", 0) // self.cpus
        slots = min(cores, totals.get("GPU", 0) * int(1 / share + 1e-9)) if share else 0
        # A request that waits is what wakes an autoscaler.
        if share and not (is_small and 0 < slots <= self.on_gpus):
            self.on_gpus += 1
            return {"CPU": self.cpus, "GPU": share}
        if self.on_cpus >= cores - slots if share else self.gpus_may_join and self.on_cpus > cores:
            return None
        self.on_cpus += 1
        return {"CPU": self.cpus, "GPU": 0}

    def release(self, needs: Needs) -> None:
        self.on_gpus -= needs["GPU"] > 0
        self.on_cpus -= needs["GPU"] == 0
