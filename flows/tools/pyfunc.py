"""The scorer that `mlflow.pyfunc.load_model` returns. MLflow copies this file, so it stands alone."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from lgkde import LGKDE


class Scorer(PythonModel):
    """Takes what `LGKDE.score` takes, such as a DataFrame of edges or a path, and returns a row per graph."""

    _skip_type_hint_validation = True  # a signature would drop the columns that it does not list

    def load_context(self, context: PythonModelContext) -> None:
        self.detector = LGKDE.load(context.artifacts["model"])

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> Any:
        return self.detector.score(model_input)


set_model(Scorer())
