"""The human study's page: a plain form that names its own trial, so the server holds no session to lose."""

import secrets
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from mvhoi.apps.web.serving import COOKIE, guarded_app, visitor
from mvhoi.evaluate.answers import QUESTIONS, SCALE
from mvhoi.evaluate.study import Study, Trial

POLICY = (
    "default-src 'self'; style-src 'unsafe-inline'; img-src 'self' data:; form-action 'self'; frame-ancestors 'none'"
)
CHOICES = {str(rating): rating for rating in SCALE}


def study_app(study: Study, host: str) -> FastAPI:
    nonce = secrets.token_hex(16)
    app = guarded_app(host, f"{POLICY}; script-src 'nonce-{nonce}'")
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    templates.globals.update(study=study, questions=QUESTIONS, scale=SCALE, nonce=nonce)
    media = {path.name: path for trial in study.trials.values() for path in (trial.video, *trial.photos)}

    def page(
        rater: str,
        problem: str = "",
        status: HTTPStatus = HTTPStatus.OK,
        again: Trial | None = None,
        chosen: Mapping[str, int] | None = None,
    ) -> Response:
        """The rater's next trial, or one `again` with what they had chosen."""
        unrated = study.unrated(rater)
        trial, number = again or next(iter(unrated), None), len(study.trials) - len(unrated) + 1
        text = templates.get_template("study.html").render(
            trial=trial, number=number, problem=problem, chosen=chosen or {}
        )
        return HTMLResponse(text, status, {"Cache-Control": "no-store"})

    @app.get("/")
    async def show(request: Request) -> Response:
        return page(request.state.visitor)

    @app.post("/")
    async def save(request: Request) -> Response:
        form = await request.form(max_files=0, max_fields=len(QUESTIONS) + 1)
        # Nothing below awaits, so of two presses only one finds the trial unrated.
        rater, trial = visitor(request), study.trials.get(str(form.get("trial")))
        chosen = {name: CHOICES[text] for name in QUESTIONS if (text := str(form.get(name))) in CHOICES}
        if not request.cookies.get(COOKIE):
            problem = "Not saved: the study needs its cookie. Allow cookies, then open its address again."
            return page(rater, problem, HTTPStatus.FORBIDDEN, trial, chosen)
        if trial is None:
            return page(rater, "Not saved: that video is no longer in the study.", HTTPStatus.CONFLICT)
        if (earlier := study.ratings(rater, trial)) is None:
            if len(chosen) < len(QUESTIONS):
                return page(rater, "Not saved: answer all three questions.", HTTPStatus.BAD_REQUEST, trial, chosen)
            try:
                study.rate(rater, trial, chosen)
            except OSError as error:
                problem = f"Not saved: the server cannot write ({error.strerror}). Tell whoever runs the study."
                return page(rater, problem, HTTPStatus.INTERNAL_SERVER_ERROR, trial, chosen)
        elif earlier != chosen:
            return page(rater, "You had already rated that video, and your first answer stands.", HTTPStatus.CONFLICT)
        return RedirectResponse("./", HTTPStatus.SEE_OTHER)

    @app.get("/media/{name}")
    async def file(request: Request, name: str) -> Response:
        if COOKIE not in request.cookies:
            return Response(status_code=HTTPStatus.FORBIDDEN)
        return FileResponse(media[name]) if name in media else Response(status_code=HTTPStatus.NOT_FOUND)

    @app.get("/ready")
    async def ready() -> Response:
        return Response(status_code=HTTPStatus.NO_CONTENT)

    return app
