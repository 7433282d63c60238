"""Puts the report together."""

import json
from dataclasses import asdict
from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from logitfit.base.wording import counted
from logitfit.model.records import Model
from logitfit.report import figures, shapes, terms, wording
from logitfit.report.verdict import findings

_templates = Environment(
    loader=PackageLoader("logitfit.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "number": wording.number,
    "count": wording.count,
    "percent": wording.percent,
    "p_value": wording.p_value,
    "counted": counted,
    "shorten": wording.shorten,
    "odds": terms.odds,
}


def render_report(model: Model, title: str, created: datetime | None = None) -> str:
    """The page's size is bounded, however wide the model is."""
    metrics = model.metrics and (model.metrics.validation or model.metrics.train)
    return _templates.get_template("report.html").render(
        title=title,
        created=created,
        model=model,
        metrics=metrics,
        findings=findings(model),
        tables=terms.term_tables(model),
        references=[
            f"{feature.name} = {feature.reference}"
            for feature in model.schema.features
            if feature.type == "category" and feature.reference is not None
        ],
        performance=figures.performance_charts(model, metrics) if metrics else [],
        fit=figures.fit_charts(model),
        features=figures.feature_charts(model),
        shapes=shapes.shape_charts(model),
        pairs=shapes.pair_charts(model),
        settings=_settings(model),
    )


def _settings(model: Model) -> dict[str, str]:
    schema = model.schema
    settings = {
        "target": schema.target,
        "formula": model.formula,
        "positive": model.positive,
        "weight": schema.weight,
        "weight_type": model.weight_type,
        "offset": schema.offset,
        "threshold": model.threshold,
        **asdict(model.hyperparameters),
        **{
            f"validation.{name}": value
            for name, value in (asdict(model.validation) if model.validation else {}).items()
        },
    }
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in settings.items()
        if value not in (None, [], {})
    }
