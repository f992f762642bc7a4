"""Which thread does what, and what closing waits for."""

import threading
import time

from f2mf_ros.nodes.support import frame_input
from f2mf_ros.nodes.support.worker import Worker
from f2mf_ros.runtime import Pipeline
from support.drives import street_frames
from support.ros import Camera, image_of, stamps, until

FRAMES = street_frames(7)


def hold_inference(monkeypatch):
    """Each frame's segmenter waits for the second event, after it has set the first."""
    begun, release, observe = threading.Event(), threading.Event(), Pipeline.observe
    monkeypatch.setattr(Pipeline, "observe", lambda *given: (begun.set(), release.wait(60), observe(*given))[-1])
    return begun, release


def test_while_inference_is_stuck_frames_are_still_decoded_and_the_newest_waits(probe, tiny_weights, monkeypatch):
    (begun, release), decoded, arrival = hold_inference(monkeypatch), [], frame_input.Arrival
    monkeypatch.setattr(frame_input, "Arrival", lambda *given: decoded.append(given[1]) or arrival(*given))
    labels = probe.listen("present/labels")
    probe.start("camera_node", weights=tiny_weights)
    camera = Camera(probe)
    for frame in (*FRAMES[:4], FRAMES[6]):
        camera.publisher.publish(image_of(frame))
        until(lambda frame=frame: frame.stamp_ns in decoded and begun.is_set())
    status = probe.status("camera", "stuck")
    assert (status["state"], status["frames_skipped"], status["frames_lost"]) == ("failed", "3", "2")
    release.set()
    until(lambda: len(labels) == 2)
    assert stamps(labels) == [FRAMES[0].stamp_ns, FRAMES[6].stamp_ns]


def test_closing_a_node_waits_for_its_job(probe, tiny_weights, monkeypatch, capfd):
    begun, release = hold_inference(monkeypatch)
    labels, running = probe.listen("present/labels"), probe.start("camera_node", weights=tiny_weights)
    Camera(probe).publisher.publish(image_of(FRAMES[0]))
    until(begun.is_set)
    closing = threading.Thread(target=running.stop)
    closing.start()
    closing.join(0.5)
    assert closing.is_alive()
    release.set()
    closing.join()
    assert not labels
    assert "dropped" not in capfd.readouterr().err


def test_owners_take_turns_and_a_frame_is_finished_before_the_next_is_begun():
    worker, release, done = Worker("test"), threading.Event(), []

    def first():
        release.wait()
        worker.submit("c", lambda: done.append("follow-up"))

    worker.submit("first", first)
    until(lambda: worker.busy_for)
    replaced = [worker.submit(name[0], lambda name=name: done.append(name)) for name in ("a1", "b1", "d1", "a2")]
    worker.finish("d")
    release.set()
    until(lambda: len(done) == 3)
    time.sleep(0.05)
    assert (replaced, done) == ([False, False, False, True], ["follow-up", "a2", "b1"])
