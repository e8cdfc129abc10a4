"""The one shape in which the API reports an error."""

import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import OperationalError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, ConfigDict
from rest_framework.exceptions import APIException, UnsupportedMediaType

from toolhub.contracts import ToolError
from toolhub.services.errors import Conflict, Forbidden, NotFound, Problem, ServiceError

_STATUSES = {Conflict: 409, Forbidden: 403, NotFound: 404}
logger = logging.getLogger(__name__)


class FieldProblem(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    field: str
    """Such as `roots.docs.path` or `tools.0`. Empty when the problem is with the request as a whole."""
    message: str


class Error(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    code: str
    """The status in words, such as `bad_request`, `not_found` or `conflict`."""
    message: str
    """All the problems, as text to show."""
    problems: list[FieldProblem]


def answer_error(error: Exception, context: Any) -> JsonResponse:
    match error:
        case ServiceError():
            status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
            return _response(status, error.problems)
        case ToolError():
            status, message = 400, str(error)
        case UnsupportedMediaType():
            status, message = 415, "Send JSON, with the header 'Content-Type: application/json'."
        case APIException():
            status, message = error.status_code, str(error.detail)
        case SuspiciousOperation():
            status, message = 400, "The request has too many parameters."
        case OperationalError():
            logger.error("The API cannot use the database: %s", error)
            status, message = 503, "Toolhub cannot use its database just now. Try again shortly."
        case _:
            logger.error("A request to the API failed.", exc_info=error)
            status, message = 500, "The request failed inside Toolhub. An admin can find the cause in the server's log."
    return _response(status, [Problem((), message)])


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    advice = "See /api/v1/docs/." if request.path.endswith("/") else "Every path ends in a slash."
    return _response(404, [Problem((), f"There is no such path. {advice}")])


def _response(status: int, problems: Sequence[Problem]) -> JsonResponse:
    body = Error(
        code="content_too_large" if status == 413 else HTTPStatus(status).name.lower(),
        message="\n".join(map(str, problems)),
        problems=[FieldProblem(field=each.field, message=each.message) for each in problems],
    )
    return JsonResponse(
        body.model_dump(), status=status, headers={"WWW-Authenticate": "Bearer"} if status == 401 else {}
    )
