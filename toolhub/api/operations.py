"""Declares the API's operations. Every module in `resources` is loaded, so a new resource is one new file.

An operation is a function. Its name is the operation's id, its docstring the description, and its
return type the response. It takes the `actor`, then by name whichever it needs of:

- the path's parameters, of which `tenant` arrives as a Tenant that the actor may see;
- `query`, parsed as the Input that it is annotated with;
- `body`, parsed as the Input that it is annotated with;
- `data`, the body as it was sent, where its fields depend on a source's kind.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeVar

from django.utils.cache import add_never_cache_headers
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from toolhub.api import resources
from toolhub.models import ApiKey
from toolhub.services.actors import Actor
from toolhub.services.errors import Invalid, NotFound
from toolhub.services.inputs.parsing import parse
from toolhub.services.tenants.tenants import find_tenant

_Function = TypeVar("_Function", bound=Callable[..., BaseModel | None])
_declared: list["ApiOperation"] = []


@dataclass(frozen=True)
class ApiOperation:
    id: str
    method: str
    #: The route is in Django's syntax, and relative to /api/v1/.
    route: str
    function: Callable[..., BaseModel | None]
    #: The type that describes the body, or a function that makes it when the schema is asked for.
    body: Any
    status: int

    @cached_property
    def types(self) -> dict[str, Any]:
        return inspect.get_annotations(self.function)

    def answer(self, request: Request, path: dict[str, Any]) -> Response:
        assert isinstance(request.auth, ApiKey)
        actor = Actor.of_key(request.auth)
        if any("\0" in each if isinstance(each, str) else each >= 2**63 for each in path.values()):
            raise NotFound("There is no such thing.")
        arguments = dict(path)
        if "tenant" in self.types:
            arguments["tenant"] = find_tenant(actor, path["tenant"]) if "tenant" in path else None
        for name, values in request.query_params.lists():
            if len(values) > 1 or "query" not in self.types:
                raise Invalid("Give this parameter once." if "query" in self.types else "Unknown parameter.", name)
        if "query" in self.types:
            arguments["query"] = parse(self.types["query"], request.query_params.dict())
        if "body" in self.types:
            arguments["body"] = parse(self.types["body"], dict(request.data))
        elif "data" in self.types:
            arguments["data"] = dict(request.data)
        elif self.method == "POST" and request.data:
            raise Invalid("Unknown field. This request takes no body.", next(iter(request.data)))
        result = self.function(actor, **arguments)
        if result is None:
            return Response(status=204)
        response = Response(result.model_dump(mode="json"), status=self.status)
        add_never_cache_headers(response)
        return response


def operation(
    method: str, route: str, *, schema: Any = None, status: int = 200, either_owner: bool = False
) -> Callable[[_Function], _Function]:
    """`schema` describes the body in the API's document, where the annotation of `body` does not.

    With `either_owner`, `list_keys` at `keys/` is two operations: `list_platform_keys`, whose `tenant`
    is None, and `list_tenant_keys` at `tenants/<tenant>/keys/`.
    """

    def declare(function: _Function) -> _Function:
        body = schema or inspect.get_annotations(function).get("body")
        declared = ApiOperation(function.__name__, method, route, function, body, status)
        if either_owner:
            _declared.append(replace(declared, id=declared.id.replace("_", "_platform_", 1)))
            declared = replace(declared, id=declared.id.replace("_", "_tenant_", 1), route=f"tenants/<tenant>/{route}")
        _declared.append(declared)
        return function

    return declare


@cache
def all_operations() -> list[ApiOperation]:
    for module in pkgutil.iter_modules(resources.__path__):
        importlib.import_module(f"{resources.__name__}.{module.name}")
    return _declared


class OperationView(APIView):
    """The operations of one route."""

    operations: dict[str, ApiOperation] = {}

    @classmethod
    def of(cls, operations: list[ApiOperation]) -> type["OperationView"]:
        handlers = {each.method.lower(): cls.run for each in operations}
        return type(operations[0].id, (cls,), {"operations": {each.method: each for each in operations}, **handlers})

    def run(self, request: Request, **path: Any) -> Response:
        return self.operations["GET" if request.method == "HEAD" else str(request.method)].answer(request, path)
