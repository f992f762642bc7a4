"""When the `large` segmenter is the reference, and what to tell the user when it is not."""

from collections.abc import Callable, Collection
from functools import cache

from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.references import GROUPS
from f2mf_ros.evaluation.sequences import Material
from f2mf_ros.models.segmentation.config import TeacherConfig
from f2mf_ros.models.segmentation.teacher import backbone_path, fetch_backbone, load_teacher_checkpoint
from f2mf_ros.models.weights import TEACHER_FILE, find_teacher
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.system.resources import SHARE

NO_REFERENCE = "Road users that have no human labels or boxes were not checked"
ITSELF = f"{NO_REFERENCE}, as large cannot be its own reference. Give human boxes with --boxes."
NOT_ASKED = f"{NO_REFERENCE}. Add --reference to check them against the large segmenter, or give --boxes."
NOT_FETCHED = (
    f"{NO_REFERENCE}, as the backbone of the large segmenter is not on this machine. "
    "Run `f2mf fetch` once where there is a network, and then this command again."
)


class LargeReference:
    """`asked` is the user's own choice. Left open, `large` is used if it is `wanted` and needs no download."""

    def __init__(
        self, open_large: Callable[[], Pipeline], weights: Collection[str], asked: bool | None, wanted: bool
    ) -> None:
        self._open, self._asked = cache(open_large), asked
        if any(map(find_teacher, weights)):
            if asked:
                raise F2MFError("large cannot be its own reference: leave out --reference, and give --boxes")
            self.why_missing = ITSELF
        elif asked or (wanted and asked is None):
            config = load_teacher_checkpoint(SHARE / "weights" / TEACHER_FILE).architecture(TeacherConfig)
            self.why_missing = "" if (fetch_backbone if asked else backbone_path)(config) else NOT_FETCHED
        else:
            self.why_missing = NOT_ASKED

    def for_material(self, material: Material) -> Pipeline | None:
        """Unasked, no time is spent on it where people have marked every road user."""
        marked = material.classes is not None or (material.boxes is not None and material.boxes.groups == GROUPS)
        return None if self.why_missing or (marked and not self._asked) else self._open()
