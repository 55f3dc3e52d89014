"""What each kind of schema and GBNF grammar lets a model write."""

import datetime
import enum
import fractions
import ipaddress
import json
import pathlib
import random
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest
from llguidance import LLMatcher, LLTokenizer

from clearance_runtime.sampling.grammar_source import grammar_source
from clearance_runtime.sampling.params import StructuredOutputsParams
from clearance_runtime.text.tools.forced import arguments_schema, required_calls_schema

BYTES = LLTokenizer("byte")


class Language:
    def __init__(self, closed=False, **asked):
        fields = json.loads(json.dumps(vars(StructuredOutputsParams(**asked))))
        source, self.unenforced = grammar_source(fields | {"closed": closed})
        self._matcher = LLMatcher(BYTES, source, log_level=0)
        assert not self._matcher.is_error(), self._matcher.get_error()
        self.unenforced += self._matcher.get_grammar_warnings()

    def has_text(self, text):
        matcher = self._matcher.deep_copy()
        return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()

    def __contains__(self, value):
        return self.has_text(json.dumps(value, ensure_ascii=False))

    def samples(self, count):
        """Random walks that lean towards an end."""
        rng = random.Random(0)
        for _ in range(count):
            matcher, text = self._matcher.deep_copy(), bytearray()
            while not matcher.is_accepting():
                allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8)[:256]).tolist()
                closing = [byte for byte in b'"]},' if byte in allowed]
                text.append(rng.choice(closing if closing and rng.random() < 0.3 else allowed))
                matcher.consume_token(text[-1])
            yield text.decode()


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel, extra="forbid"):
    kind: Literal["cat"] = "cat"
    purrs: bool = True


class Dog(pydantic.BaseModel, extra="forbid"):
    kind: Literal["dog"] = "dog"


class Kennel(pydantic.BaseModel, extra="forbid"):
    kind: Literal["kennel"]
    first: Annotated["Kennel | Dog", pydantic.Field(discriminator="kind")]


class Link(pydantic.BaseModel, extra="forbid"):
    following: "Link | None" = pydantic.Field(None, description="The next", deprecated=True)


ENFORCED = [
    pathlib.Path,
    pydantic.UUID1,
    pydantic.UUID4,
    bytes,
    pydantic.Base64Bytes,
    pydantic.Base64UrlBytes,
    pydantic.SecretStr,
    pydantic.IPvAnyAddress,
    ipaddress.IPv4Interface,
    ipaddress.IPv6Interface,
    datetime.date,
    set[Colour],
    dict[Colour, bool],
    dict[pydantic.UUID4, bool],
    dict[Annotated[str, pydantic.Field(max_length=3)], bool],
    Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
    Kennel,
    Link,
]


def model_of(kind):
    return pydantic.create_model("Holder", value=(kind, ...), __config__={"extra": "forbid"})


@pytest.mark.parametrize("kind", ENFORCED, ids=lambda kind: str(kind)[:50])
def test_pydantic_reads_whatever_its_schema_lets_through(kind):
    model = model_of(kind)
    language = Language(json=model.model_json_schema())
    assert language.unenforced == []
    for text in language.samples(12):
        model.model_validate_json(text)
        jsonschema.validate(json.loads(text), model.model_json_schema())


@pytest.mark.parametrize(
    ("kind", "value", "unenforced"),
    [
        (set[int], [2, 1], ["#/properties/value/uniqueItems"]),
        (pydantic.FilePath, "a", ["#/properties/value/format"]),
        (fractions.Fraction, "1/3", []),
        (pydantic.IPvAnyAddress, "2001:db8::1", []),
        (set[Colour], ["blue", "red"], []),
    ],
    ids=str,
)
def test_what_is_not_enforced_is_named(kind, value, unenforced):
    language = Language(json=model_of(kind).model_json_schema())
    assert ({"value": value} in language, language.unenforced) == (True, unenforced)


def holding(**properties):
    return {"type": "object", "properties": properties}


INT, TEXT = {"type": "integer"}, {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "unenforced"),
    [
        # The first four are shapes that zod writes.
        ({"type": "object", "propertyNames": TEXT, "additionalProperties": INT}, {"a": 1}, {"a": ""}, []),
        (TEXT | {"format": "e164", "pattern": r"^\+\d{7}$"}, "+1234567", "1", []),
        (holding(never={"not": {}}), {}, {"never": 1}, []),
        (TEXT | {"pattern": r"^(?!\.)(?!.*([(]|\)))[a-z.(?=]+@x$"}, "a=@x", "a@y", ["#/pattern"]),
        (holding(format=INT, uniqueItems=INT, title=INT), {"format": 1, "title": 2}, {"title": ""}, []),
        ({"const": {"format": "path", "title": 1}}, {"format": "path", "title": 1}, {}, []),
        ({"$ref": "#/components/a", "components": {"a": TEXT | {"format": "path"}}}, "a", 1, []),
        (INT | {"not": {"const": 1}, "$defs": {"unused": {"not": INT}}}, 2, "", ["#/not"]),
        ({"type": "array", "uniqueItems": False, "items": INT}, [1, 1], [""], []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_schemas(schema, good, bad, unenforced):
    language = Language(json=schema)
    assert (good in language, bad in language, language.unenforced) == (True, False, unenforced)


BASE = {"$defs": {"base": holding(a=INT)}}


@pytest.mark.parametrize("required", [False, True], ids=["named", "required"])
@pytest.mark.parametrize(
    ("parameters", "good", "bad"),
    [
        (None, {}, {"x": 1}),
        ({"type": "object"}, {}, {"x": 1}),
        (holding() | {"required": []}, {}, {"x": 1}),
        ({"properties": {"a": INT}}, {"a": 1}, 1),
        (holding(a=INT), {"a": 1}, {"a": 1, "x": 1}),
        (holding(a=INT) | {"required": ["b"]}, {"b": 1}, {"b": 1, "x": 1}),
        (holding(a={"type": "array", "items": holding(b=INT)}), {"a": [{"b": 1}]}, {"a": [{"x": 1}]}),
        (holding(free={"type": "object"}), {"free": {"x": 1}}, {"x": 1}),
        (holding(a=INT) | {"additionalProperties": INT}, {"x": 1}, {"x": ""}),
        (BASE | {"$ref": "#/$defs/base"}, {"a": 1}, {"x": 1}),
        (BASE | holding(o={"anyOf": [{"$ref": "#/$defs/base"}, INT]}), {"o": {"a": 1}}, {"o": {"x": 1}}),
        (BASE | {"allOf": [{"$ref": "#/$defs/base"}, holding(b=INT)]}, {"a": 1, "b": 2}, {"a": 1, "x": 1}),
        (holding(a=INT, b=INT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {"b": 1, "x": 1}),
        ({"allOf": [holding(o=holding(a=INT)), holding(o=holding(b=INT))]}, {"o": {"a": 1, "b": 1}}, {"x": 1}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_forced_call_invents_no_arguments(parameters, good, bad, required):
    schema = arguments_schema(parameters)
    if required:
        schema = required_calls_schema({"f": schema}, parallel=True)
        good, bad = ([{"name": "f", "arguments": arguments}] for arguments in (good, bad))
    language = Language(json=schema, closed=True)
    assert (good in language, bad in language) == (True, False)


def test_a_response_format_stays_open():
    assert {"a": 1, "x": 1} in Language(json=holding(a=INT))


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('root ::= word "s"\nword ::= [a-z]+', "cats", "cat"),
        ('root ::= start Start 1st\r\nstart ::= "a" # one\r\nStart ::= "b"\r\n1st ::= "c"', "abc", "aac"),
        (r'root ::= "\u00e9a\U0001F642\[\"\\" [\u0041-\u0043\u0100]', 'éa🙂["\\B', 'éa🙂["\\D'),
        ("root ::= . [&&~~]", "\n&", "\nx"),
        ('root ::= "a"{2,} "b"?', "aaa", "ab"),
        ('root ::= "a"*', "", "b"),
        ('root ::= "(" ws root ws ")" | [0-9]+\nws ::= | " " | "\\n" [ \\t]{0,20}', "( (12)\n )", "((1)"),
        ('start: "a"+', "aa", "b"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_gbnf(grammar, good, bad):
    language = Language(grammar=grammar)
    assert (language.has_text(good), language.has_text(bad)) == (True, False)
