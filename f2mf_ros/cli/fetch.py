"""`f2mf fetch`."""

from f2mf_ros.cli import options as o


def fetch(teacher: o.TeacherPath = o.TEACHER) -> None:
    """Download the backbone of the `large` segmenter, once. No node ever uses the network."""
    from f2mf_ros.models.segmentation.config import TeacherConfig
    from f2mf_ros.models.segmentation.teacher import fetch_backbone, load_teacher_checkpoint

    print(f"the backbone is in {fetch_backbone(load_teacher_checkpoint(teacher).architecture(TeacherConfig))}")
