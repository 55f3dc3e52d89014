"""The webhook process: kopf's admission engine behind a TLS listener of our own."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

import kopf
from aiohttp import web

from clearance_operator import admission, framework, metrics
from clearance_operator.api import INFERENCE_SERVICE, Api, ApiError
from clearance_operator.names import Json
from clearance_operator.planner import Planner
from clearance_operator.rotation import Rotation

log = logging.getLogger(__name__)

HANDLER = "validate"
REVIEW_BYTES = 7 * 1024 * 1024  # an update carries two objects of up to 3 MiB


class Listener:
    """kopf's own server admits everything on a wrong path, and closes its port to load a new certificate."""

    def __init__(self, address: str, port: int, rotation: Rotation) -> None:
        self._address = address
        self._port = port
        self._rotation = rotation
        self.is_open = False

    async def __call__(self, review: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def answer(request: web.Request) -> web.Response:
            try:
                return web.json_response(await review(await request.json(), webhook=HANDLER))
            except web.HTTPException:
                raise
            except Exception as error:  # kopf turns a handler's errors into replies, so this is the request's form
                raise web.HTTPBadRequest(text=f"not an AdmissionReview of an InferenceService: {error}") from error

        app = web.Application(client_max_size=REVIEW_BYTES)
        app.add_routes([web.post(f"/{HANDLER}", answer)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
        await runner.setup()
        try:
            while not self._rotation.is_ready:
                await asyncio.sleep(0.05)
            await web.TCPSite(runner, self._address, self._port, ssl_context=self._rotation.context).start()
            self.is_open = True
            log.info("reviewing on port %d", self._port)
            yield kopf.WebhookClientConfig(url=f"https://{self._address}:{self._port}")
            await asyncio.Event().wait()
        finally:
            self.is_open = False
            await runner.cleanup()


async def run(api: Api, planner: Planner, rotation: Rotation, listener: Listener, namespaces: list[str]) -> None:
    registry, settings = framework.new_registry(), framework.new_settings()
    settings.admission.server = listener

    async def validate(warnings: list[str], **request: Any) -> None:
        operation, new, old = request["operation"], request["new"], request["old"]
        with metrics.ADMISSION_SECONDS.time():
            if not admission.needs_review(operation, new and dict(new), old and dict(old)):
                metrics.ADMISSIONS.labels("unchanged").inc()
                return
            namespace = new["metadata"]["namespace"]
            if namespaces and namespace not in namespaces:
                metrics.ADMISSIONS.labels("deny").inc()
                message = f"Clearance does not watch the namespace {namespace}. Fix: use {' or '.join(namespaces)}"
                raise kopf.AdmissionError(message, code=400)
            await _review(planner, dict(new), warnings)

    resource = INFERENCE_SERVICE
    kopf.on.validate(resource.api_version, resource.plural, id=HANDLER, registry=registry)(validate)
    await framework.until_one_ends(rotation.run(), framework.run_kopf(api, registry, settings, []))


async def _review(planner: Planner, service: Json, warnings: list[str]) -> None:
    try:
        _, clearance = await planner.clear(service)
    except Exception as error:
        metrics.ADMISSIONS.labels("error").inc()
        log.exception("could not review %s", service["metadata"].get("name"))
        cause = str(error) if isinstance(error, ApiError) else "an internal error, which the webhook's log shows"
        raise kopf.AdmissionError(f"Clearance could not review this object: {cause}", code=500) from None

    admitted = clearance.resolution is not None
    metrics.ADMISSIONS.labels("admit" if admitted else "deny").inc()
    for finding in clearance.findings:
        metrics.FINDINGS.labels(finding.rule, finding.severity).inc()
    causes, remarks = admission.split(clearance.findings, admitted)
    warnings.extend(admission.warnings(remarks))
    if not admitted:
        raise kopf.AdmissionError(admission.denial(causes), code=422)
