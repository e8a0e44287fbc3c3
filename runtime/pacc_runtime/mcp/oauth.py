"""Logins to MCP servers, through the SDK's OAuth client.

The SDK stores a token under its server's exact URL, with its expiry and its token endpoint. It reads the store for
each request, and locks a token there while it refreshes it, so processes can share one that rotates.
Only `log_in` involves a person: a connection has no authorization handler, and so cannot open a browser.
"""

import os
import shlex
import uuid
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

import anyio
import attrs
from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)
from pydantic import ValidationError

from pacc_runtime.errors import UsageError
from pacc_runtime.mcp.address import Address, OAuth, Secrets
from pacc_runtime.user_folder import logins_folder
from pacc_runtime.values import shorten

_T = TypeVar("_T")

# Nothing listens here: the person copies the address from a browser on another machine.
_PASTED_REDIRECT = "http://127.0.0.1:47615/{issuer_hash}/callback"


class _Store(FileOAuthStore):
    """Tells `secrets` of every token that is read, which is before any is sent."""

    def __init__(self, secrets: Secrets) -> None:
        self._folder, self._secrets = logins_folder(), secrets
        super().__init__(self._folder, encryption_key=None)

    async def get(self, key: StoreKey) -> str | None:
        # Most servers need no login, and must work where the user's folder cannot be written.
        if not os.path.isdir(self._folder):
            return None
        return self._noted(key, await super().get(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        return await super().compare_and_set(key, expected, self._noted(key, value), ttl)

    def _noted(self, key: StoreKey, value: str | None) -> str | None:
        try:
            tokens = (
                StoredTokens.model_validate_json(value).tokens if value and key.kind == "tokens" else None
            )
        except ValidationError:
            # The SDK takes such a value for none, and the next login replaces it.
            return value
        if tokens:
            client_secret = tokens.client and tokens.client.client_secret
            for secret in (tokens.access_token, tokens.refresh_token, client_secret):
                self._secrets.add(secret or "", "<token>", is_credential=True)
        return value


def auth_for(address: Address, secrets: Secrets) -> UserAuth | None:
    """None if the entry has credentials of its own."""
    return None if _why_no_login(address) else _auth(address, secrets)


def explain(error: OAuthError, address: Address) -> str:
    """Why a request had no usable token, and what to do about it. The text may hold secrets."""
    if not isinstance(error, AuthorizationRequiredError):
        return _cause(error)
    status = f"HTTP {error.response.status_code}. " if error.response is not None else ""
    command = ["pacc", "login", address.name, *address.found_with]
    if error.challenge and error.challenge.insufficient_scope:
        command += (f"--scope={scope}" for scope in error.challenge.scopes)
        return f"{status}The login does not allow this. Run `{shlex.join(command)}`."
    if error.reason != "no_tokens":
        return f"{status}The login has expired, or is no longer accepted. Run `{shlex.join(command)}`."
    return f"{status}It needs a login: run `{shlex.join(command)}`. If it takes a key instead, check its `headers`."


def log_in(
    address: Address, secrets: Secrets, scopes: Sequence[str], ask: Callable[[str], str] | None
) -> tuple[str, ...]:
    """Returns the scopes that were granted. `scopes` are asked for on top of the usual ones.

    Without `ask`, this machine's browser opens. `ask` shows an address, and returns the one that it led to.
    """
    if reason := _why_no_login(address):
        raise UsageError(f"The MCP server `{address.name}` takes no login, since {reason}.")

    def wait(step: Coroutine[Any, Any, _T]) -> _T:
        return _wait(step, "log in to", address, secrets)

    address = attrs.evolve(address, oauth=wait(_settled(address, secrets, scopes)))
    auth = _auth(address, secrets)
    if ask is None:
        wait(authorize_in_browser(auth))
    else:
        session = uuid.uuid4().hex
        redirect = address.oauth.redirect_uri or _PASTED_REDIRECT
        request = wait(auth.start_authorization(session_id=session, redirect_uri=redirect))
        wait(auth.finish_authorization(ask(request.url), session_id=session))
    return wait(auth.status()).scopes


def log_out(address: Address, secrets: Secrets) -> bool | None:
    """Whether the tokens were revoked as well as deleted. None if there were none."""

    async def delete() -> bool | None:
        auth = _auth(address, secrets)
        # Tokens that no longer match the entry show only as a failure.
        status = await auth.status()
        return None if status.state == "not_authorized" and not status.failure else await auth.delete_tokens()

    return _wait(delete(), "log out of", address, secrets) if address.url else None


def _why_no_login(address: Address) -> str | None:
    if address.command:
        return "it is started by a `command`"
    if any(key.lower() == "authorization" for key, _ in address.headers):
        return "its `headers` have an `Authorization`"
    return "its `url` holds a user's name" if urlsplit(address.url).username else None


async def _settled(address: Address, secrets: Secrets, more_scopes: Sequence[str]) -> OAuth:
    """The entry's settings, with what only the server can tell."""
    oauth, auth = address.oauth, _auth(address, secrets)
    if oauth.client_id and not oauth.issuer:
        issuer = (await auth.discover()).authorization_server.issuer
        if oauth.client_secret:
            raise OAuthError(
                f"Its `client_secret` would go to `{issuer}`. If that is where the client is registered, "
                "write that address as `issuer` in its `oauth`"
            )
        oauth = attrs.evolve(oauth, issuer=issuer)
    if more_scopes:
        usual = (await auth.discover()).scopes if oauth.scopes is None else oauth.scopes
        held = (await auth.status()).scopes
        oauth = attrs.evolve(oauth, scopes=tuple(dict.fromkeys((*usual, *held, *more_scopes))))
    return oauth


def _auth(address: Address, secrets: Secrets) -> UserAuth:
    oauth, client = address.oauth, None
    # A client with no secret is stored whole with its tokens, so only a login needs its issuer.
    if oauth.client_id and oauth.issuer:
        client = RegisteredClient(
            issuer=oauth.issuer, client_id=oauth.client_id, client_secret=oauth.client_secret or None
        )
    try:
        settings = ServerSettings(
            client=client,
            issuer=oauth.issuer or None,
            scopes=oauth.scopes,
            redirect_uri=oauth.redirect_uri or None,
            allow_fixed_redirect_uri=bool(oauth.redirect_uri),
        )
        app = OAuthApp("pacc", store=_Store(secrets), server_settings={address.url: settings})
        return app.auth(address.url, user_id="pacc")
    except (ValueError, OAuthError) as error:
        raise UsageError(
            secrets.hide(f"The `url` or `oauth` of the MCP server `{address.name}` cannot be used: {error}.")
        ) from None


def _wait(step: Coroutine[Any, Any, _T], action: str, address: Address, secrets: Secrets) -> _T:
    try:
        return anyio.run(lambda: step)
    except OAuthError as error:
        cause = shorten(" ".join(secrets.hide(_cause(error)).split()), 1_000)
        raise UsageError(f"Cannot {action} the MCP server `{address.name}`. {cause}") from None


def _cause(error: OAuthError) -> str:
    """The SDK's words, except where they name its own Python arguments."""
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"`{error.issuer}` does not let clients register themselves. Register one there, and write its "
            "`client_id` and `redirect_uri` in the server's `oauth`."
        )
    match error.reason:
        case "insecure_server_url":
            return "A login needs an https `url`, unless the server is on this machine."
        case "store_failed":
            return f"The logins in `{logins_folder()}` cannot be used: {error.__cause__}."
        case "unknown_state":
            return "That is not the address that this login led to, or it came too late."
    said = f" It says: {error.description}" if error.description else ""
    return f"{str(error).removesuffix('.')}.{said}"
