"""The tools of an OpenAPI file, as its entries in `pacc.toml` choose and name them, and the server that they reach."""

import logging
import re
from collections.abc import Iterator
from typing import Any, NoReturn
from urllib.parse import urljoin

from pacc.config import Config
from pacc.config.apis import ApiEntry
from pacc.config.tables import absolute
from pacc.toolsources.catalogue import AnyTool
from pacc.toolsources.openapi.calls import Call
from pacc.toolsources.openapi.documents import Document, Unusable, mapping, sequence
from pacc.toolsources.openapi.encoding import PLACEHOLDER
from pacc.toolsources.openapi.operations import READS, Operation, matches, operations_of
from pacc.toolsources.openapi.signatures import Signatures
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.suggest import listed, suggestion
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import preview, shorten, well_formed
from pacc_tools.http.service import Service

_MAX_REASONS = 3


def api_tools(document: Document, config: Config) -> Iterator[tuple[AnyTool, str]]:
    """Each tool, with its origin for a message. The caller applies the configuration's overrides."""
    file = absolute(document.path)
    entries = [entry for entry in config.apis if entry.file.resolve() == file.resolve()]
    for entry in entries or [ApiEntry(file=file)]:
        yield from _Api(document, entry, config).tools()


class _Api:
    def __init__(self, document: Document, entry: ApiEntry, config: Config) -> None:
        self._document, self._entry, self._config = document, entry, config
        self._table = f"`[openapi.{entry.name}]`"

    def tools(self) -> Iterator[tuple[AnyTool, str]]:
        left_out: dict[str, str] = {}
        operations = operations_of(self._document, left_out)
        if not operations:
            self._fail(f"It has no operations under `paths`. {_reasons(left_out)}".strip())
        chosen = self._chosen(operations)
        service = self._service(next(iter((chosen or operations).values())))
        signatures, usable = Signatures(self._document, service), 0
        for name, operation in chosen.items():
            try:
                made = self._tool(self._entry.prefix + name, operation, service, signatures)
            except Unusable as error:
                if {name, operation.id, str(operation)} & set(self._entry.allow or ()):
                    self._fail(f"`allow` names `{name}`, which cannot be used. {error}")
                left_out[name] = str(error)
                continue
            usable += 1
            yield made, f"`{shorten(str(operation))}` in the OpenAPI file `{self._document.path}`"
        if chosen and not usable:
            self._fail(_reasons(left_out))
        if left_out:
            self._warn(_reasons(left_out))
        if unresolved := signatures.unresolved:
            more = f", nor do {len(unresolved) - 1} more" if unresolved[1:] else ""
            self._warn(
                f"The `$ref` {preview(unresolved[0])} does not point at a schema in this file{more}. "
                "Nothing is fetched, so such values have no type."
            )

    def _chosen(self, operations: dict[str, Operation]) -> dict[str, Operation]:
        labels = {name: operation.labels(name) for name, operation in operations.items()}

        def named(key: str, patterns: tuple[str, ...]) -> Iterator[str]:
            for pattern in patterns:
                if not (names := [name for name in labels if matches(pattern, labels[name])]):
                    hint = suggestion(pattern, dict.fromkeys(each for own in labels.values() for each in own))
                    self._fail(f"`{key}` in {self._table} has `{pattern}`, which matches no operation.{hint}")
                yield from names

        allowed = set(operations if self._entry.allow is None else named("allow", self._entry.allow))
        allowed -= set(named("deny", self._entry.deny))
        return {name: operation for name, operation in operations.items() if name in allowed}

    def _service(self, first: Operation) -> Service:
        entry = self._entry
        server = _first_server(self._document.content, first.shared, first.own)
        declared = mapping(server.get("variables"))
        for name, value in entry.variables.items():
            if name not in declared and f"{{{name}}}" not in str(server.get("url")):
                self._fail(f"Its server has no variable `{name}`.{suggestion(name, declared, 'variables')}")
            choices = [str(choice) for choice in sequence(mapping(declared.get(name)).get("enum"))]
            if choices and str(value) not in choices:
                self._fail(f"The variable `{name}` of its server must be one of {listed(choices)}.")
        try:
            url = entry.base_url or self._url_of(server)
            if "://" not in url:
                self._fail(
                    "It does not say which host its server is on. Say so in pacc.toml: under "
                    f'{self._table}, write `file = "{self._document.path.name}"` and `base_url = "https://..."`.'
                )
            shared = self._config.packs.get("http", {})
            return Service(url, f"openapi.{entry.name}", entry.http, shared, is_chosen=bool(entry.base_url))
        except (Unusable, ValueError) as error:
            self._fail(str(error))

    def _url_of(self, server: dict[str, Any]) -> str:
        def value(variable: re.Match[str]) -> str:
            default = mapping(mapping(server.get("variables")).get(variable[1])).get("default")
            if (found := self._entry.variables.get(variable[1], default)) is None:
                raise Unusable(
                    f"The variable `{shorten(variable[1])}` of its server has no default. "
                    f"Set `variables` or `base_url` under {self._table} in pacc.toml."
                )
            return str(found)

        url = PLACEHOLDER.sub(value, str(server.get("url", ""))).strip()
        if "?" in url or "#" in url:
            raise Unusable(f"Its server's URL has a query or a fragment. Set `base_url` under {self._table}.")
        return f"https:{url}" if url.startswith("//") else url

    def _tool(self, name: str, operation: Operation, service: Service, signatures: Signatures) -> AnyTool:
        server = _first_server(operation.own, operation.shared, self._document.content)
        base_url = self._entry.base_url or self._url_of(server)
        if "://" not in base_url:
            base_url = urljoin(self._url_of(_first_server(self._document.content)), base_url)
        if not service.serves(base_url):
            raise Unusable(f"It has another server than the rest, {preview(base_url.rpartition('@')[2])}.")
        signature, is_read = signatures.of(operation), operation.method in READS
        spec = ToolSpec(
            name=name,
            description=_description(operation),
            input_schema=signature.input_schema,
            output_schema=signature.output_schema,
            declared_effect="read" if is_read else "write",
            untrusted=self._entry.untrusted,
        )
        call = Call(
            service=service,
            method=operation.method,
            base_url=base_url,
            path=operation.path,
            signature=signature,
            # A GET that is known to change something must not report a lost answer as a refusal.
            writes=not is_read or self._config.overrides.get(name, {}).get("effect") == "write",
        )
        # Not `from_spec`, which would check the schemas a second time.
        return Tool(call, {}, {}, spec)

    def _fail(self, problem: str) -> NoReturn:
        raise UsageError(well_formed(f"Cannot load tools from `{self._document.path}`. {problem}")) from None

    def _warn(self, problem: str) -> None:
        logging.getLogger("pacc").warning("In `%s`: %s", self._document.path, well_formed(problem))


def _first_server(*holders: dict[str, Any]) -> dict[str, Any]:
    return next((mapping(server) for holder in holders for server in sequence(holder.get("servers"))), {})


def _description(operation: Operation) -> str:
    texts = (operation.own.get(key) for key in ("summary", "description"))
    paragraphs = dict.fromkeys(text.strip() for text in texts if isinstance(text, str) and text.strip())
    deprecated = "Deprecated. " if operation.own.get("deprecated") is True else ""
    return well_formed(deprecated + ("\n\n".join(paragraphs) or str(operation)))


def _reasons(left_out: dict[str, str]) -> str:
    sentences = [f"`{shorten(name)}` is left out. {reason}" for name, reason in left_out.items()]
    more = [f"So are {len(sentences) - _MAX_REASONS} more."] if sentences[_MAX_REASONS:] else []
    return " ".join(sentences[:_MAX_REASONS] + more)
