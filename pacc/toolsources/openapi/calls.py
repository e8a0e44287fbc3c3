"""The function of an operation's tool: arguments in, one request through the http pack, and its body out."""

from urllib.parse import quote, unquote

import attrs

from pacc.toolsources.openapi.encoding import Content, Field, content, filled_path, header_value, pairs
from pacc.toolsources.openapi.signatures import Signature
from pacc_runtime import ToolContext, ToolError
from pacc_runtime.schemas import with_integers
from pacc_runtime.values import Json
from pacc_tools.http.service import Service


@attrs.frozen(kw_only=True)
class Call:
    """Two loads of one file give equal calls, so an agent and its caller may both name it."""

    service: Service
    method: str
    base_url: str
    path: str
    signature: Signature = attrs.field(hash=False, repr=False)
    writes: bool

    async def __call__(self, arguments: dict[str, Json], context: ToolContext) -> Json:
        arguments = with_integers(arguments, self.signature.input_schema)
        usual = {"accept": self.signature.accept}
        if body := self._body(arguments):
            usual["content-type"] = body.media_type
        response = await self.service.request(
            self.method,
            self._url(arguments),
            self._headers(arguments),
            body.data if body else None,
            usual,
            context if self.writes else None,
        )
        if self.method == "HEAD":
            return response["headers"]
        is_text = self.signature.output_schema.get("type") == "string"
        return None if response["body"] == "" and not is_text else response["body"]

    def _placed(self, place: str, arguments: dict[str, Json]) -> list[tuple[Field, Json]]:
        parameters = self.signature.parameters.items()
        return [(field, arguments.get(name)) for name, (where, field) in parameters if where == place]

    def _url(self, arguments: dict[str, Json]) -> str:
        # Some files tell the operations of one path apart by a fixed query, or by a fragment.
        template, _, fixed = self.path.partition("#")[0].partition("?")
        path = filled_path(template, {each[0].name: each for each in self._placed("path", arguments)})
        query = [quote(fixed, safe="%&=+,:/")] if fixed else []
        placed = self._placed("query", arguments)
        taken = self.service.query | {field.name for field, _ in placed}
        for field, value in placed:
            for name, text in pairs(field, value):
                # The keys of an object become parameters, and must not pass for a credential or a guarded argument.
                if unquote(name) != field.name and unquote(name) in taken:
                    raise ToolError(f"`{field.name}` cannot set the parameter `{name}`.", retry=False)
                query.append(f"{name}={text}")
        return f"{self.base_url.rstrip('/')}/{path.removeprefix('/')}{'?' * bool(query)}{'&'.join(query)}"

    def _headers(self, arguments: dict[str, Json]) -> dict[str, str]:
        given = self._placed("header", arguments)
        headers = {field.name: header_value(field, value) for field, value in given if value is not None}
        cookies = [
            f"{name}={text}" for each in self._placed("cookie", arguments) for name, text in pairs(*each)
        ]
        return headers | {"cookie": "; ".join(cookies)} if cookies else headers

    def _body(self, arguments: dict[str, Json]) -> Content | None:
        if (body := self.signature.body) is None:
            return None
        if body.argument is not None:
            value, is_given = arguments.get(body.argument), arguments.get(body.argument) is not None
        else:
            value = {
                name: arguments[argument] for argument, name in body.spread.items() if argument in arguments
            }
            is_given = bool(value)
        return content(body.media_type, value, body.fields) if is_given or body.is_required else None
