"""A state-space block with a bank of curves in feedback, or the median of a few."""

from ....graphs import Graph
from ...batch.network.race import MOST_MEMBERS
from ..challenge import Challenger
from ..contest import Contest
from ..incumbent import Proposal


class Networks(Challenger):
    """Starts: the state-space models, with random curves. See `batch.network.race`."""

    name, title = "network", "Network"

    def examples(self) -> list[Graph]:
        return [self.example(1, members) for members in range(2, MOST_MEMBERS + 1)]

    def proposal(self, contest: Contest, rival: float) -> Proposal | None:
        is_given = self.knowledge.structure == self.name
        if not contest.linear.orders or not (is_given or contest.race.is_promising):
            return None
        if not (committee := contest.race.run_in_any_case() if is_given else contest.race.run(rival)):
            return None
        graph = contest.graph(committee.members)
        size = sum(
            int((place >= 0).sum())
            for block in graph.blocks.values()
            for place in block.layout().values()
            if block.states
        )
        return Proposal(graph, size, committee.optimism, contest.race.size)
