"""Long jobs run in other processes, so that Cancel can kill one in any stage."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE, Process, create_subprocess_exec
from contextlib import suppress
from pathlib import Path
from typing import Any

from mvhoi.api.project import Project

LANES = {"product": "product", "track": "clip", "swap": "clip"}  # A product is quick, and waits for no video.
CRASHED = "The work stopped unexpectedly. The machine may be out of memory; the server's terminal may say more."


class Lane:
    """One job at a time. The process stays for the next, with its networks loaded."""

    def __init__(self, device: str) -> None:
        self._command, self._turn = (sys.executable, "-P", "-m", f"{__package__}.worker", device), asyncio.Lock()
        self._process: Process | None = None

    async def _running(self) -> Process:
        if self._process is None or self._process.returncode is not None:
            # In a session of its own, so that Ctrl-C reaches only the server.
            self._process = await create_subprocess_exec(
                *self._command, stdin=PIPE, stdout=PIPE, start_new_session=True
            )
        return self._process

    async def _kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()

    async def run(self, project: Project, status: dict[str, Any]) -> None:
        async with self._turn:
            status["stage"], ended = "Starting", False
            try:
                with suppress(OSError):
                    process, order = await self._running(), (status["kind"], str(project.folder), project.as_json())
                    assert process.stdin and process.stdout
                    process.stdin.write(f"{json.dumps(order)}\n".encode())
                    async for line in process.stdout:
                        status |= (news := json.loads(line))
                        if ended := "state" in news:
                            return
                status |= {"state": "failed", "error": CRASHED}
            finally:
                if not ended:
                    await self._kill()


class Job:
    def __init__(self, kind: str, project: Project, lane: Lane) -> None:
        self.project = project
        self.status: dict[str, Any] = {"kind": kind, "state": "running", "stage": "Waiting", "share": 0}
        self.task = asyncio.create_task(lane.run(project, self.status))

    @property
    def is_running(self) -> bool:
        return self.status["state"] == "running"


class Jobs:
    """Each project's last job in each lane."""

    def __init__(self, device: str) -> None:
        self._lanes = {name: Lane(device) for name in LANES.values()}
        self._jobs: dict[tuple[Path, str], Job] = {}

    def start(self, kind: str, project: Project) -> None:
        """A second press while one runs does nothing."""
        key = project.folder, LANES[kind]
        if key not in self._jobs or not self._jobs[key].is_running:
            self._jobs[key] = Job(kind, project, self._lanes[LANES[kind]])

    async def cancel(self, folder: Path, *lanes: str) -> None:
        """By default in every lane."""
        for job in filter(None, (self._jobs.get((folder, lane)) for lane in lanes or self._lanes)):
            if job.is_running and job.task.cancel():
                job.status["state"] = "cancelled"
                await asyncio.wait([job.task])

    def of(self, project: Project) -> dict[str, dict[str, Any]]:
        """By lane. How the building of a product ended says nothing once its photos have changed."""
        jobs = {lane: job for lane in self._lanes if (job := self._jobs.get((project.folder, lane)))}
        return {
            lane: dict(job.status)
            for lane, job in jobs.items()
            if lane == "clip" or job.is_running or job.project.product_file == project.product_file
        }
