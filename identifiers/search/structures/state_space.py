"""One linear block, whose poles all channels share."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ....graphs import Graph
from ...core.filters import Filter
from ..challenge import Challenger
from ..contest import Contest
from ..incumbent import Proposal


class SharedPoles(Challenger):
    """Starts: subspace and ARX models of each order. See `batch.network.linear`."""

    name, title, is_linear = "state_space", "State-space", True
    blocks: ClassVar[Mapping[str, Any]] = {"linear": Filter}

    def examples(self) -> list[Graph]:
        return [self.example(0, 1)]

    def proposal(self, contest: Contest, rival: float) -> Proposal | None:
        if not contest.linear.orders:
            return None
        model, optimism = contest.linear.best(), contest.linear.optimism()
        size = model.states * (model.inputs + model.outputs) + model.outputs * (1 + model.is_direct * model.inputs)
        return Proposal(contest.graph([model]), size, optimism, size)
