"""Problems as HTTP replies."""

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from logitd.platform.problems import Problem, invalid_fields

PROBLEM_JSON = "application/problem+json"


def problem_response(problem: Problem, path: str) -> Response:
    if path == "/v2" or path.startswith("/v2/"):
        # The Open Inference Protocol has its own form.
        body = orjson.dumps({"error": problem.detail})
        return Response(body, problem.status, problem.headers, "application/json")
    return Response(problem.document().model_dump_json(), problem.status, problem.headers, PROBLEM_JSON)


async def _raise_as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            raise Problem(422, "Send the body as JSON, with `Content-Type: application/json`.")
        if (first := error.errors()[0])["type"] == "json_invalid":
            raise Problem(422, f"The body is not valid JSON: see character {first['loc'][-1] + 1}.")
        raise invalid_fields(error.errors())
    assert isinstance(error, HTTPException)
    if isinstance(error.__cause__, Problem):
        raise error.__cause__
    hint = " See /docs for the routes." if error.status_code in (404, 405) else ""
    raise Problem(error.status_code, f"{error.detail.rstrip('.')}.{hint}", headers=error.headers)


async def _raise_again(request: Request, error: Exception) -> Response:
    raise error


def leave_errors_to_the_gate(app: FastAPI) -> None:
    app.add_exception_handler(RequestValidationError, _raise_as_problem)
    app.add_exception_handler(HTTPException, _raise_as_problem)
    app.add_exception_handler(Exception, _raise_again)
