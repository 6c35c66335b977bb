"""A fit that has come back from a file."""

from typing import Any

from ..blocks.linear.history import MAX_DELAY
from ..blocks.settings import whole
from ..graphs import Graph
from ..graphs.saving.files import reads_fits
from .analysis.training import SavedTraining
from .batch.graph_fit import GraphFit
from .core.identifier import Identifier
from .core.predictors import restored


class SavedFit(Identifier):
    """What `load` gives for a file that an identifier's `save` wrote.

    It predicts, forecasts and prints as that identifier did, and has its `model_` and its other results. If that had
    bands and standard errors, so has this. It holds no settings, so it cannot learn.
    """

    _text = _identifier = ""

    def fit(self, u: Any, y: Any) -> Any:
        """Refused. `OutputError(saved)` and `identify(u, y, start=saved)` go on from its model."""
        raise ValueError("a saved fit cannot learn; go on from it with OutputError(fit) or identify(u, y, start=fit)")

    def _saved_beside(self, bands: bool) -> dict[str, Any]:
        return super()._saved_beside(bands) | {"identifier": self._identifier}

    def __str__(self) -> str:
        return self._text or repr(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class SavedGraphFit(SavedFit, GraphFit):
    """A saved fit that has bands."""


@reads_fits
def _restored(model: Graph, fields: dict[str, Any]) -> SavedFit:
    fit = SavedGraphFit() if "training" in fields else SavedFit()
    try:
        results = {name: it for name, it in fields["results"].items() if name.endswith("_") and name[0] != "_"}
        vars(fit).update(results, model_=model, _text="".join(fields["text"]), _identifier=fields["identifier"])
        whole(results.get("lead_", 0), "its lead_", 0, MAX_DELAY)
        vars(fit).update(_slow_noise=fields.get("slow_noise", 0.0))
        if "predictors" in fields:
            vars(fit).update(_predictors_=(model.copy(), restored(model, fields["predictors"])))
        if "training" in fields:
            vars(fit).update(training_=SavedTraining(model, fields["training"]))
    except KeyError as error:
        raise ValueError(f"its fit lacks {error}") from None
    except (TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"its fit is damaged: {error}") from None
    return fit
