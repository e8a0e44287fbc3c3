"""A model behind any server that speaks OpenAI's Chat Completions or Responses API."""

import os
import random
from collections.abc import Mapping
from typing import Literal, Self
from urllib.parse import urlsplit

import anyio
import attrs

from pacc_runtime.errors import ModelError, UsageError
from pacc_runtime.models import transport
from pacc_runtime.models.chat_format import Conversation
from pacc_runtime.models.dialect import Dialect, Negotiation
from pacc_runtime.models.endpoint import (
    DEFAULT_URL,
    RESPONSES_PATH,
    Endpoint,
    environment_url,
    holds_key,
    is_http_url,
    without_credentials,
)
from pacc_runtime.models.extras import API_OPTIONS, EXTRAS, Extras
from pacc_runtime.models.failures import Cause, RequestFailure, read_completion
from pacc_runtime.models.pace import MAX_RETRY_AFTER_SECONDS, Pace, backoff
from pacc_runtime.models.protocol import ModelReply, ModelRequest, TextStream
from pacc_runtime.models.route import Route, Routes
from pacc_runtime.options import LINE, MODEL_LIMITS
from pacc_runtime.values import Json, well_formed

# By the end of a server's host name, as OpenTelemetry names them.
_PROVIDERS = {
    ".azure.com": "azure.ai.openai",
    ".anthropic.com": "anthropic",
    ".generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    ".deepseek.com": "deepseek",
    ".groq.com": "groq",
    ".mistral.ai": "mistral_ai",
    ".openrouter.ai": "openrouter",
    ".x.ai": "x_ai",
}


class OpenAIModel:
    """The model `name` at `base_url` (by default `OPENAI_BASE_URL`, or else OpenAI's own server).

    The key is `api_key`, or the environment variable that `api_key_env` names; a local server needs none.
    `timeout` is the seconds that one request may take. `retries` is the extra attempts after a rate limit, a
    server's failure or a dropped connection. Any number of runs and event loops can share an instance.
    `concurrency` is the most requests that the process has in flight to this model.

    With `api="auto"`, requests go to Chat Completions unless the server asks for the Responses API. `headers` and
    `extra_body` are added to every request. Their text may hold `${VARIABLE}`, and is stored only if it does.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api_key_env: str = "OPENAI_API_KEY",
        timeout: float = 600.0,
        retries: int = 4,
        concurrency: int | None = None,
        api: Literal["auto", "chat", "responses"] = "auto",
        reasoning_effort: str | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Json] | None = None,
    ) -> None:
        if not LINE.holds(name):
            raise UsageError(f"A model's name must be one line of text, but it is {name!r}.")
        self._concurrency = {} if concurrency is None else {"concurrency": concurrency}
        for option, value in {"timeout": timeout, "retries": retries, **self._concurrency}.items():
            # Subclasses of numbers, such as NumPy's, are taken here.
            plain = (
                int(value) if isinstance(value, int) else float(value) if isinstance(value, float) else value
            )
            if not (kind := MODEL_LIMITS[option]).holds(plain):
                raise UsageError(f"A model's `{option}` must be {kind.expected}, not {value!r}.")
        added = {
            "api": api,
            "reasoning_effort": reasoning_effort,
            "headers": headers,
            "extra_body": extra_body,
        }
        for option, kind in (API_OPTIONS | EXTRAS).items():
            if added[option] is not None and not kind.holds(added[option]):
                raise UsageError(f"A model's `{option}` must be {kind.expected}.")
        self.name = name
        self._api = api or "auto"
        self._effort = {"reasoning_effort": reasoning_effort} if reasoning_effort else {}
        self._extras = Extras.copied(headers, extra_body)
        # Reported by the first request, since a configuration may name models that a run never asks.
        self._lack = self._extras.lack()
        filled = self._extras.filled()
        self._fields = filled.extra_body | self._effort
        key_source = f"`{api_key_env}`" if api_key is None else "`api_key`"
        # A server whose key is among the headers is not the one that OpenAI's key is for.
        if api_key is None and api_key_env == "OPENAI_API_KEY" and holds_key(filled.headers):
            api_key, key_source = "", "`headers`"
        self._api_key_env = api_key_env
        self._timeout = timeout
        self._retries = retries
        self._endpoint = Endpoint(
            url=(base_url or environment_url() or DEFAULT_URL).strip(),
            key=(os.environ.get(api_key_env, "") if api_key is None else api_key).strip(),
            key_source=key_source,
            headers=tuple((header, value.strip()) for header, value in filled.headers.items()),
            confidential=tuple(self._extras.secrets()),
        )
        names_responses = urlsplit(self._endpoint.url).path.rstrip("/").endswith(RESPONSES_PATH)
        self._routes = Routes(
            "responses" if self._api == "auto" and names_responses else self._api,
            self._endpoint.origin_of(name),
        )
        self._dialect = Dialect("max_completion_tokens" if self._endpoint.is_default else "max_tokens")
        self._has_answered = False
        self._pace = Pace(self._endpoint, name, retries, concurrency)

    @property
    def base_url(self) -> str:
        """Without its credentials."""
        return self._endpoint.public_url

    @property
    def provider(self) -> str:
        host = f".{urlsplit(self.base_url).hostname}"
        return next((name for ending, name in _PROVIDERS.items() if host.endswith(ending)), "openai")

    def __repr__(self) -> str:
        return f"OpenAIModel({self.name!r}, base_url={self._endpoint.public_url!r})"

    def settings(self) -> dict[str, Json]:
        """What `from_settings` needs, with no secret in it."""
        return {
            "name": self.name,
            "base_url": self._endpoint.public_url,
            "api_key_env": self._api_key_env,
            "timeout": self._timeout,
            "retries": self._retries,
            **self._concurrency,
            **({} if self._api == "auto" else {"api": self._api}),
            **self._effort,
            **self._extras.stored(),
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Json]) -> Self:
        """The same model, with its secrets taken from the environment."""
        url = environment_url()
        if is_http_url(url) and without_credentials(url) == settings["base_url"]:
            settings = {**settings, "base_url": url}
        return cls(**settings)

    async def complete(self, request: ModelRequest) -> ModelReply:
        if self._lack:
            raise ModelError(f"The model `{self.name}` needs {self._lack}.")
        self._endpoint.check_key()
        conversation = Conversation(request, self.name, self._endpoint)
        negotiation = Negotiation(self._dialect, request, conversation)
        route = Route(self._routes, request)
        completion = await self._negotiate(negotiation, route, request.stream)
        reply = route.settle(conversation.read_reply(completion))
        return attrs.evolve(reply, text=well_formed(negotiation.settle(reply.text)))

    async def aclose(self) -> None:
        """Release the current event loop's connections. Calls in flight finish; later ones reconnect."""
        await transport.release_connections()

    async def _negotiate(
        self, negotiation: Negotiation, route: Route, stream: TextStream | None
    ) -> dict[str, Json]:
        async def send() -> dict[str, Json]:
            # Made in its turn, by when other requests may have learnt what the server accepts.
            body = route.body({**self._fields, "model": self.name, **negotiation.body()})
            return route.completion(await self._post(route.path, body, stream))

        attempt = 1
        while True:
            try:
                return await self._pace.send(send)
            except RequestFailure as failure:
                if route.concede(failure) or negotiation.concede(failure):
                    continue
                delay = self._delay_after(failure, attempt)
            await anyio.sleep(delay)
            attempt += 1

    async def _post(self, path: str, body: dict[str, Json], stream: TextStream | None) -> dict[str, Json]:
        try:
            response = await transport.post(self._endpoint, body, self._timeout, path=path, stream=stream)
        except transport.Unreachable as error:
            raise RequestFailure(Cause.UNREACHABLE, str(error)) from None
        except transport.Dropped as error:
            raise RequestFailure(Cause.DROPPED, str(error)) from None
        except TimeoutError:
            raise ModelError(
                f"The model `{self.name}` at {self._endpoint.public_url} timed out: "
                f"it gave no reply within {self._timeout:g} s."
            ) from None
        self._has_answered = True
        return read_completion(response)

    def _delay_after(self, failure: RequestFailure, attempt: int) -> float:
        """The seconds to wait before the next attempt. Raises ModelError if there is to be none."""
        # A server that has answered before is probably restarting. Otherwise the address is probably wrong.
        restarting = failure.cause is Cause.UNREACHABLE and self._has_answered
        notes = [f"after {attempt} attempts"] if attempt > 1 else []
        if (failure.transient or restarting) and attempt <= self._retries:
            if failure.retry_after is None:
                return backoff(attempt)
            if failure.retry_after <= MAX_RETRY_AFTER_SECONDS:
                return failure.retry_after * random.uniform(1, 1.25)
            notes.append(f"asking for a wait of {failure.retry_after:.0f} s")
        raise ModelError(failure.explain(self.name, self._endpoint, *notes)) from None
