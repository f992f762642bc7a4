"""A job in stages that can be interrupted: its work folder, what each finished stage gave, and the time spent."""

import json
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from f2mf_ros.errors import F2MFError
from f2mf_ros.system import processes
from f2mf_ros.system.files import staged, write_whole

log = logging.getLogger(__name__)


class Stages:
    def __init__(self, folder: Path, identity: str) -> None:
        """Only a job of the same `identity` may go on in a folder that exists."""
        self.folder, self._file = folder, folder / "stages.json"
        self._stages = processes.by_leader(lambda: self._open(identity))
        self._started = time.monotonic() - self._stages["seconds"]

    def _open(self, identity: str) -> dict[str, Any]:
        if not self.folder.exists():
            with staged(self.folder) as draft:
                write_whole(draft / self._file.name, json.dumps({"identity": identity, "seconds": 0.0}).encode())
        stages = json.loads(self._file.read_text()) if self._file.is_file() else {}
        if stages.get("identity") != identity:
            raise F2MFError(f"{self.folder} is from a run with other drives or settings: delete it, or change --out")
        if stages["seconds"]:
            log.info("resuming from %s", self.folder)
        return stages

    @property
    def minutes(self) -> float:
        """Those of this call, and of the stages that earlier calls finished."""
        return (time.monotonic() - self._started) / 60

    def once(self, stage: str, work: Callable[[], Any]) -> Any:
        """The leader's result of `work`, which must fit in JSON. It is not done again if an earlier call did it."""
        if stage not in self._stages:
            self._stages |= {stage: processes.gather(work())[0], "seconds": 60 * self.minutes}
            if processes.leads():
                write_whole(self._file, json.dumps(self._stages).encode())
        return self._stages[stage]

    def discard(self) -> None:
        processes.by_leader(lambda: shutil.rmtree(self.folder))
