from pathlib import Path

import orjson

from logitd.evaluations.schemas import EvaluationReply
from logitd.http.replies import Outcome, Workspace
from logitd.predictions.request import Body
from logitd.predictions.served import Served
from logitfit.metrics.evaluate import EvaluationOptions, evaluate
from logitfit.scoring.scorer import ScoreOptions


def write_evaluation(
    served: Served,
    options: EvaluationOptions,
    body: Body,
    dataset: Path | None,
    workspace: Workspace,
) -> Outcome:
    examples = body.examples(dataset)
    workspace.spend(examples.rows, served.scorer.cells_per_row(examples.rows, ScoreOptions()))
    found = evaluate(served.model, served.scorer, examples, options)
    reply = EvaluationReply(
        model=served.ref, threshold=served.scorer.threshold(options.threshold), **vars(found)
    )
    workspace.output.write(orjson.dumps(reply))
    return Outcome()
