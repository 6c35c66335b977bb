"""What a file keeps of a fit's training: enough for its bands and for `validate`, and not the records."""

from typing import Any

import numpy as np

from ...blocks.settings import constants, flag, interval, real
from ...graphs import Graph
from ...graphs.derivatives.parameters import of_block
from .covariance import Covariance
from .training import TapSummary, Training


def summary_of(training: Training) -> dict[str, Any]:
    """The fields from which `KeptTraining` is made."""
    covariance, taps = training.covariance, {name: training.tap(name) for name in training.model.taps}
    return {
        "parameters": [str(parameter) for parameter in training.parameters],
        "forms_given": training._forms_given,
        "freedom": covariance.freedom,
        "factor": covariance.factor,
        "flat": covariance._flat,
        "scale": covariance._scale,
        "output_factor": training.output_factor,
        "samples": {name: tap.samples for name, tap in taps.items()},
        "extents": {name: np.array(tap.extent) for name, tap in taps.items()},
    }


class KeptTraining(Training):
    """A training whose records are gone. All that they were needed for has been worked out."""

    def __init__(self, model: Graph, fields: dict[str, Any]) -> None:
        blocks = model.blocks.items()
        known = {str(it): it for path, block in blocks for it in of_block(model, path, block.named_parameters())}
        self.graph = self.model = model
        self.parameters = [known[name] for name in fields["parameters"]]
        self._forms_given = flag(fields["forms_given"], "forms_given")
        taps = {
            name: TapSummary(
                constants(fields["samples"][name], name, 1), tuple(interval(fields["extents"][name], name).tolist())
            )
            for name in model.taps
        }
        covariance = object.__new__(Covariance)
        vars(self).update(_taps=taps, covariance=covariance, output_factor=np.array(fields["output_factor"], float))
        vars(covariance).update(freedom=real(fields["freedom"], "freedom", above=0))
        matrices = covariance.factor, covariance._flat = [np.array(fields[name], float) for name in ("factor", "flat")]
        covariance._scale = np.array(fields["scale"], float)
        rows = [(it.ndim, len(it)) for it in (covariance._scale, *matrices, self.output_factor)]
        if rows != [(1, count := len(self.probed.parameters)), (2, count), (2, count), (2, len(self.parameters))]:
            raise ValueError("its covariance does not have a row for each parameter")
