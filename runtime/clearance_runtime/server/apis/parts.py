"""Types for the fields of both APIs' requests."""

from typing import Annotated, Any

import pydantic_core
from pydantic import BeforeValidator, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from clearance_runtime.server.protocol import MAX_NAME_LENGTH, Item


def _without_tag(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """pydantic puts a member's tag in an error's path, where it could pass for a field such as `function`."""
    try:
        return handler(given)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
    message = problem["msg"]
    if not problem["loc"] and problem["type"] == "union_tag_invalid":
        message = "the type {tag!r} is not supported; use one of {expected_tags}".format_map(problem["ctx"])
    kind = "missing" if problem["type"] == "missing" else "refused"
    cause = pydantic_core.PydanticCustomError(kind, "{message}", {"message": message})
    raise ValidationError.from_exception_data("", [{"type": cause, "loc": problem["loc"][1:], "input": None}])


def refused(reason: str, *off: object) -> BeforeValidator:
    """For a field that asks for what we lack, unless it has one of the values that leave that off."""

    def check(given: object) -> None:
        if given not in off:
            raise pydantic_core.PydanticCustomError("refused", reason)

    return BeforeValidator(check)


def text_as(kind: str) -> BeforeValidator:
    """A string stands for a list of one part."""
    return BeforeValidator(lambda given: [{"type": kind, "text": given}] if isinstance(given, str) else given)


def typed_as(kind: str) -> BeforeValidator:
    """The type of an object that gives none."""
    return BeforeValidator(
        lambda given: given | {"type": kind} if isinstance(given, dict) and not given.get("type") else given
    )


Unsupported = Annotated[None, refused("this parameter is not supported", [], {})]
ChatOnly = Annotated[None, refused("only /v1/chat/completions has this", False, 0)]
ByType = Annotated[Item, Field(discriminator="type"), WrapValidator(_without_tag)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
