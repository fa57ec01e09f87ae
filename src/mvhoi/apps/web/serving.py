"""What both pages share: listening, telling browsers apart, and refusing other sites' requests."""

import hashlib
import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from mvhoi.core.errors import MvhoiError

COOKIE, COOKIE_SECONDS = "mvhoi-visitor", 365 * 86400
REENTER = '<!doctype html><meta http-equiv="refresh" content="0; url=?entered"><a href="?entered">Go on</a>'
# A page on another port of this machine is sent the cookie too, and must not be able to embed these files.
SAFE_HEADERS = {"Cross-Origin-Resource-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


def _name(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:24]


def visitor(request: Request) -> str:
    """A name for the browser that asks. The cookie is its secret, so only a digest is used."""
    return _name(request.cookies.get(COOKIE, ""))


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_forged(request: Request, host: str) -> bool:
    """Another site's page can reach a local server by DNS rebinding, or by cross-site request forgery."""
    if is_loopback(host) and not is_loopback(request.url.hostname or ""):
        return True
    if request.method == "GET":
        return False
    if "sec-fetch-site" in request.headers:  # Browsers send it only over HTTPS and to loopback.
        return request.headers["sec-fetch-site"] != "same-origin"
    return "origin" in request.headers and urlsplit(request.headers["origin"]).netloc != request.url.netloc


def _may_withhold_cookie(request: Request) -> bool:
    """Release 0.5.0's cookie is SameSite=Strict, so after another site's link it comes only with the next page."""
    from_elsewhere = request.headers.get("sec-fetch-site", "cross-site") == "cross-site"
    return from_elsewhere and COOKIE not in request.cookies and "entered" not in request.query_params


def guarded_app(host: str, policy: str, allows: Callable[[Request], bool] = lambda _: True) -> FastAPI:
    """An app for a server that listens on `host`, with a Content-Security-Policy.

    Its root page gives the cookie, and is told the name that goes with it as `request.state.visitor`.
    """
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False)
    app = FastAPI(openapi_url=None, telemetry=silent)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        if _is_forged(request, host) or not allows(request):
            response = Response(status_code=403)
        elif (request.method, request.scope["path"]) != ("GET", "/"):
            response = await answer(request)
        elif _may_withhold_cookie(request):
            response = HTMLResponse(REENTER, headers={"Cache-Control": "no-store"})
        else:
            secret = request.cookies.get(COOKIE) or secrets.token_hex(16)
            request.state.visitor = _name(secret)
            response = await answer(request)
            response.set_cookie(COOKIE, secret, COOKIE_SECONDS, httponly=True, samesite="lax")
        response.headers.update({"Content-Security-Policy": policy} | SAFE_HEADERS)
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    return app


def serve(app: FastAPI, host: str, port: int, opened: Callable[[str], object]) -> None:
    """Until it is interrupted. `opened` is told the page's address."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise MvhoiError(f"cannot listen on port {port} of {host}: {error.strerror}; choose another --port") from error
    config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
    opened(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    uvicorn.Server(config).run([listener])
