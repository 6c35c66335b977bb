"""What lets an online identifier go on learning in exported C."""

import copy
from os import PathLike
from typing import Any, ClassVar

from ...graphs import Export, Graph
from ...graphs.attachments import Recursion
from .base import OnlineIdentifier
from .learner import Learner


class Exportable(OnlineIdentifier):
    """An identifier whose equations are all that it needs, once its defaults have been chosen."""

    _state_names: ClassVar[tuple[str, ...]]

    def export_c(self, folder: str | PathLike[str], name: str = "model", **options: Any) -> Export:
        """Write C that goes on learning from the present estimate. The arguments are those of `Graph.export_c`.

        Its inputs are the filter's and then y, and its outputs are the prediction and the error.
        """
        inputs, outputs = self._names
        graph = Graph(inputs + outputs, ["filter/prediction", "filter/error"]).attach(self, inputs, outputs, "filter")
        return graph.export_c(folder, name, **options)

    @property
    def has_complex_signals(self) -> bool:
        """Whether it has learned from complex signals."""
        return self._complex

    def export_obstacle(self) -> str | None:
        """Why it cannot be exported as it stands, if it cannot."""
        if self.warm_up and not (self._state and (not self._warming or self._buffered)):
            return (
                f"{self!r} takes its defaults from data, and has seen none. Let it learn from some first; or give its "
                "step (for LMS) or its regularisation, and no offset"
            )
        return None

    def exported(self, inputs: int, complex_signals: bool) -> tuple[Recursion, tuple[str, ...]]:
        """The equations, with a copy of the present state, and the names of that state's arrays."""
        twin = copy.deepcopy(self._settled("export_c") if self._is_fitted() else self)
        twin.connect(inputs, 1)
        return Learner.recursion(twin, complex_signals)[0], self._state_names
