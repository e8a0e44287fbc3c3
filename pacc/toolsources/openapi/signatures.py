"""What an operation takes and gives: the schemas of its tool, and where in a request each argument goes.

The fields of a body are arguments of their own where that loses nothing, so that `guarded`, `key` and `editable` can
name them. Credentials are never arguments, since arguments are stored and shown to models.
"""

import re
from collections.abc import Iterator
from typing import Any

import attrs

from pacc.toolsources.openapi.documents import Document, Unusable, mapping, sequence
from pacc.toolsources.openapi.encoding import FORM, MULTIPART, PLACEHOLDER, STYLES, Field, essence, is_json
from pacc.toolsources.openapi.operations import READS, Operation, identifier
from pacc.toolsources.openapi.schemas import Schemas
from pacc_runtime.values import Json, Schema, preview, shorten
from pacc_tools.http.service import Service

# OpenAPI says to ignore parameters of these names.
_OWN_HEADERS = ("accept", "content-type", "authorization")
# A body with one of these is more than its named fields.
_NOT_JUST_FIELDS = ("oneOf", "anyOf", "patternProperties", "additionalProperties", "discriminator")
_EMPTY_STATUSES = {"204", "205"}
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?: *;[ -~]*)?", re.ASCII)


@attrs.frozen(kw_only=True)
class Body:
    media_type: str
    is_required: bool
    # The argument that is the whole body, or else the field that each argument is.
    argument: str | None = None
    spread: dict[str, str] = attrs.Factory(dict)
    fields: dict[str, Field] = attrs.Factory(dict)


@attrs.define
class Signature:
    # By argument: its place, and how it is written there.
    parameters: dict[str, tuple[str, Field]] = attrs.Factory(dict)
    body: Body | None = None
    accept: str = "*/*"
    input_schema: Schema = attrs.Factory(
        lambda: {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    )
    output_schema: Schema = attrs.Factory(dict)

    def add(self, name: str, place: str, schema: Schema, is_required: bool) -> str:
        """The argument's name."""
        argument = identifier(name) or place
        while argument in self.input_schema["properties"]:
            argument += f"_{place}"
        self.input_schema["properties"][argument] = schema
        self.input_schema["required"] += [argument] * is_required
        return argument


class Signatures:
    def __init__(self, document: Document, service: Service) -> None:
        self._document, self._service = document, service
        self._sent, self._received = Schemas(document, "readOnly"), Schemas(document, "writeOnly")
        schemes = mapping(mapping(document.content.get("components")).get("securitySchemes")).values()
        self._credentials = {_key(each) for each in map(mapping, schemes) if each.get("type") == "apiKey"}

    @property
    def unresolved(self) -> list[str]:
        return list(self._sent.unresolved | self._received.unresolved)

    def of(self, operation: Operation) -> Signature:
        """Raises `Unusable`."""
        signature = Signature()
        for parameter in self._parameters(operation):
            self._add_parameter(signature, parameter)
        body = self._document.followed(operation.own.get("requestBody"))
        if mapping(body.get("content")):
            signature.body = self._body(signature, body)
        signature.input_schema = self._sent.standalone(signature.input_schema)
        signature.output_schema = self._received.standalone(self._result(signature, operation))
        return signature

    def _parameters(self, operation: Operation) -> Iterator[dict[str, Any]]:
        template, _, fixed_query = operation.path.partition("#")[0].partition("?")
        if PLACEHOLDER.search(fixed_query):
            raise Unusable("Its path has a placeholder after `?`. Declare that as a query parameter instead.")
        in_path = PLACEHOLDER.findall(template)
        # Files often forget to declare one of these.
        found: dict[tuple[str, str], dict[str, Any]] = {
            ("path", name): {"name": name, "in": "path", "schema": {"type": ["string", "integer"]}}
            for name in in_path
        }
        for given in (
            *sequence(operation.shared.get("parameters")),
            *sequence(operation.own.get("parameters")),
        ):
            parameter = self._document.followed(given)
            if not isinstance(parameter.get("name"), str | int) or str(parameter.get("in")) not in STYLES:
                raise Unusable(
                    f"Its parameter {preview(parameter)} needs a `name`, and an `in` of OpenAPI 3."
                )
            found[_key(parameter)] = parameter
        for (place, name), parameter in found.items():
            if name in in_path if place == "path" else self._is_argument(place, name, operation):
                yield parameter

    def _is_argument(self, place: str, name: str, operation: Operation) -> bool:
        if (place, name) in self._credentials:
            return False
        if place == "query":
            return name not in self._service.query
        if place == "cookie":
            return self._service.takes_header("cookie")
        is_ours = name in _OWN_HEADERS or (name == "idempotency-key" and operation.method not in READS)
        return not is_ours and self._service.takes_header(name)

    def _add_parameter(self, signature: Signature, parameter: dict[str, Any]) -> None:
        name, place = str(parameter["name"]), parameter["in"]
        media_type, holder = next(iter(mapping(parameter.get("content")).items()), (None, parameter))
        schema = self._sent.translated(mapping(holder).get("schema"))
        if isinstance(parameter.get("description"), str):
            schema["description"] = parameter["description"]
        argument = signature.add(name, place, schema, place == "path" or parameter.get("required") is True)
        signature.parameters[argument] = place, _field(name, place, parameter, media_type)

    def _body(self, signature: Signature, body: dict[str, Any]) -> Body:
        offered = min(body["content"], key=_preference)
        media, is_required = mapping(body["content"][offered]), body.get("required") is True
        media_type = _concrete(offered)
        is_form = essence(media_type) in (FORM, MULTIPART)
        parts = list(self._sent.parts(media.get("schema")))
        hidden = self._sent.hidden_fields(media.get("schema"))
        declared: dict[str, list[Json]] = {}
        for part in parts:
            for name, field in mapping(part.get("properties")).items():
                if name not in hidden:
                    declared.setdefault(name, []).append(field)
        made = Body(
            media_type=media_type,
            is_required=is_required,
            fields=self._form_fields(media, declared, essence(media_type)) if is_form else {},
        )
        is_structured = is_form or is_json(media_type)
        names = {identifier(name) for name in declared} - {"", *signature.input_schema["properties"]}
        required = [
            name for part in parts for name in sequence(part.get("required")) if str(name) not in hidden
        ]
        is_named = len(names) == len(declared) and all(str(name) in declared for name in required)
        if is_structured and is_named and self._is_just_fields(parts):
            return attrs.evolve(made, spread=self._spread(signature, declared, required, is_required))
        text = {"type": "string", "description": f"The body, as `{media_type}`."}
        schema = self._sent.translated(media.get("schema")) if is_structured else text
        return attrs.evolve(made, argument=signature.add("body", "content", schema, is_required))

    def _is_just_fields(self, parts: list[Schema]) -> bool:
        for part in parts:
            if any(part.get(keyword, False) is not False for keyword in _NOT_JUST_FIELDS):
                return False
            if part.get("type", "object") not in ("object", ["object"], ["object", "null"]):
                return False
            if "$ref" in part and self._document.target(part["$ref"]) is None:
                return False
        return any(part.get("properties") or part.get("additionalProperties") is False for part in parts)

    def _spread(
        self, signature: Signature, declared: dict[str, list[Json]], required: list[Json], is_required: bool
    ) -> dict[str, str]:
        spread = {}
        for name, fields in declared.items():
            schema = self._sent.translated(fields[0] if len(fields) == 1 else {"allOf": fields})
            spread[signature.add(name, "body", schema, is_required and name in required)] = name
        if required and not is_required:
            # The body may be left out, but not half of it.
            needed = [argument for argument, name in spread.items() if name in required]
            signature.input_schema["dependentRequired"] = dict.fromkeys(spread, needed)
        return spread

    def _form_fields(
        self, media: dict[str, Any], declared: dict[str, list[Json]], kind: str
    ) -> dict[str, Field]:
        fields = {}
        encodings = mapping(media.get("encoding"))
        for name in {**declared, **encodings}:
            encoding = mapping(encodings.get(name))
            stated = str(encoding.get("contentType", "")).partition(",")[0].strip()
            media_type = stated if _MEDIA_TYPE.fullmatch(stated) else None
            if kind == MULTIPART and self._is_file(declared.get(name, [])):
                fields[name] = Field(
                    name=name, is_file=True, media_type=media_type or "application/octet-stream"
                )
            elif kind == FORM and encoding.keys() & {"style", "explode", "allowReserved"}:
                fields[name] = _field(name, "query", encoding, None)
            elif media_type:
                fields[name] = Field(name=name, media_type=media_type)
        return fields

    def _is_file(self, schemas: list[Json]) -> bool:
        own = list(self._sent.parts({"allOf": schemas}))
        inner = self._sent.parts({"allOf": [each for part in own for each in _members(part)]})
        return any(part.get("format") == "binary" or "contentMediaType" in part for part in (*own, *inner))

    def _result(self, signature: Signature, operation: Operation) -> Schema:
        if operation.method == "HEAD":
            return {"type": "object", "additionalProperties": {"type": "string"}}
        responses = mapping(operation.own.get("responses"))
        contents = {
            status: self._content(each) for status, each in responses.items() if status.startswith("2")
        }
        contents = contents or {"default": self._content(responses.get("default"))}
        if not any(contents.values()) and not contents.keys() <= _EMPTY_STATUSES:
            # A file that names no content at all has usually just not described it.
            return {}
        types: list[Schema] = []
        accepted: dict[str, None] = {}
        for status, content in contents.items():
            type_: Schema = {"type": "null"}
            if content and status not in _EMPTY_STATUSES:
                offered = min(content, key=_preference)
                accepted[offered if _MEDIA_TYPE.fullmatch(offered) else "*/*"] = None
                schema = mapping(content[offered]).get("schema")
                type_ = (
                    self._received.translated(schema) if is_json(_concrete(offered)) else {"type": "string"}
                )
            types += [type_] * (type_ not in types)
        signature.accept = ", ".join(accepted) or "*/*"
        if {} in types:
            return {}
        return types[0] if len(types) == 1 else {"anyOf": types}

    def _content(self, response: Json) -> dict[str, Any]:
        try:
            return mapping(self._document.followed(response).get("content"))
        except Unusable:
            # It is reported as any schema that cannot be found is.
            return {"*/*": {"schema": {"$ref": response["$ref"]}}}


def _key(parameter: dict[str, Any]) -> tuple[str, str]:
    place, name = str(parameter.get("in")), str(parameter.get("name"))
    return place, name.lower() if place == "header" else name


def _field(name: str, place: str, given: dict[str, Any], media_type: str | None) -> Field:
    style = given.get("style") or STYLES[place][0]
    if style not in STYLES[place]:
        raise Unusable(f"`{shorten(name)}` has the style {preview(style)}, which is not one for a {place}.")
    return Field(
        name=name,
        style=style,
        explode=given.get("explode", style == "form") is True,
        allow_reserved=place == "query" and given.get("allowReserved") is True,
        media_type=media_type,
    )


def _members(schema: Schema) -> list[Json]:
    return [schema.get("items"), *sequence(schema.get("anyOf")), *sequence(schema.get("oneOf"))]


def _concrete(offered: str) -> str:
    """The type to send, where the file may give a range."""
    if _MEDIA_TYPE.fullmatch(offered):
        return offered
    if is_json(offered) or essence(offered) in ("*/*", "application/*"):
        return "application/json"
    return "text/plain" if offered.startswith("text/") else "application/octet-stream"


def _preference(offered: str) -> tuple[bool, ...]:
    kind = essence(_concrete(offered))
    return essence(offered) != "application/json", not is_json(kind), kind != FORM, kind != MULTIPART
