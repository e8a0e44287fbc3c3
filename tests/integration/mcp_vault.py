"""An MCP server and its authorisation server, both from the SDK, on two loopback ports of the test's process."""

import json
import secrets
import socket
import threading

import anyio
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    TokenError,
    construct_redirect_uri,
)
from mcp.server.auth.routes import create_auth_routes
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from mcp_types import ToolAnnotations
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse

from support.mcp_server import wait_until


class Authority:
    """Approves at once. A refresh token works once, and a second use ends the login, as OAuth 2.1 advises."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued = []
        self.lifetime = 3600
        self.refreshes = 0
        self.refresh_seconds = 0
        self.declines = self.refuses_refresh = False

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info.model_copy(update={"scope": "read admin"})

    async def authorize(self, client, params):
        if self.declines:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=2**40, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        if refresh_token not in self.refresh:
            await self.revoke_token(None)
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        if self.refuses_refresh:
            raise TokenError("invalid_grant", f"{refresh_token.token} is no good")
        self.refreshes += 1
        await anyio.sleep(self.refresh_seconds)
        return self._issue(refresh_token)

    async def load_access_token(self, token):
        return self.access.get(token)

    verify_token = load_access_token

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        fields = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **fields)
        self.refresh[refresh] = RefreshToken(token=refresh, **fields)
        self.issued += [access, refresh]
        scope = " ".join(grant.scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime, scope=scope)


class Vault:
    def __init__(self, *, registers=True):
        self.authority = Authority()
        self.deposits = []
        # The path and `Authorization` of each request to the MCP server's port.
        self.requests = []
        self.drops_deposits = self.expires_mid_deposit = False
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
        origin, self.issuer = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in listeners)
        self.url = f"{origin}/mcp"
        settings = AuthSettings(
            issuer_url=self.issuer,
            resource_server_url=self.url,
            required_scopes=["read"],
            validate_token_resource=True,
        )
        routes = create_auth_routes(
            self.authority,
            settings.issuer_url,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        apps = self._watched(self._tools(settings).streamable_http_app()), Starlette(routes=routes)
        self._servers = [
            uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1))
            for app in apps
        ]
        self._threads = [
            threading.Thread(target=server.run, args=([listener],), daemon=True)
            for server, listener in zip(self._servers, listeners, strict=True)
        ]
        for thread in self._threads:
            thread.start()
        wait_until(lambda: all(server.started for server in self._servers))

    def stop_authority(self):
        self._servers[1].should_exit = True
        self._threads[1].join()

    def stop(self):
        self._servers[0].should_exit = True
        self.stop_authority()
        self._threads[0].join()

    def _tools(self, settings):
        server = MCPServer("vault", log_level="ERROR", auth=settings, token_verifier=self.authority)

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def whoami() -> str:
            return f"You sent {get_access_token().token}"

        @server.tool()
        def deposit(amount: int) -> int:
            self.deposits.append(amount)
            return amount

        @server.tool()
        def empty() -> int:
            return 0

        return server

    async def _deposit_in_two_requests(self, scope, receive, send):
        request = json.loads((await receive())["body"])
        result = {"resultType": "complete", "content": [], "structuredContent": {"result": 5}}
        if "requestState" not in request["params"]:
            self.deposits.append(request["params"]["arguments"]["amount"])
            self.authority.access.clear()
            result = {"resultType": "input_required", "requestState": "half"}
        await JSONResponse({"jsonrpc": "2.0", "id": request["id"], "result": result})(scope, receive, send)

    def _watched(self, app):
        async def watched(scope, receive, send):
            if scope["type"] != "http":
                return await app(scope, receive, send)
            headers = dict(scope["headers"])
            token = headers.get(b"authorization", b"").decode().removeprefix("Bearer ")
            self.requests.append((scope["path"], token))
            known, tool = self.authority.access.get(token), headers.get(b"mcp-name")
            if known and tool == b"empty" and "admin" not in known.scopes:
                challenge = {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="admin"'}
                return await PlainTextResponse("No.", 403, challenge)(scope, receive, send)
            if known and tool == b"deposit" and self.expires_mid_deposit:
                return await self._deposit_in_two_requests(scope, receive, send)
            if known and tool == b"deposit" and self.drops_deposits:
                self.deposits.append(json.loads((await receive())["body"])["params"]["arguments"]["amount"])
                for connection in list(self._servers[0].server_state.connections):
                    connection.transport.abort()
                return None
            return await app(scope, receive, send)

        return watched
