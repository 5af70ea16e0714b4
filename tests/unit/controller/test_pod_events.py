from stowage.cluster.snapshot import Snapshot
from stowage.controller.reconcilers.pod_events import PodEvents
from stowage.model.pod import read_pod
from tests.support.objects import foreign_pod


def starting(name, since):
    pod = read_pod(foreign_pod(name, "a", schedulerName="stowage"))
    return pod._replace(uid=name, owner="web", phase="Pending", bound_at=since)


def test_a_stream_of_starting_pods_does_not_reset_a_namespaces_back_off():
    events, listed_at = PodEvents(None, Snapshot(), None), []
    for now in range(3, 120, 3):
        events.on_change(None, starting(f"web-{now}", now))
        listed_at += [now] * len(events.take_due(now))
    assert listed_at == [6, 9, 15, 27, 51, 81, 111]


def test_the_back_off_ends_once_no_pod_of_the_namespace_is_starting():
    events, pod = PodEvents(None, Snapshot(), None), starting("web-0", 1)
    events.on_change(None, pod)
    assert [events.take_due(now) for now in (10, 20, 30)] == [["default"]] * 3
    events.on_change(pod, pod._replace(phase="Running"))
    assert events.take_due(31) == []
    events.on_change(None, starting("web-1", 31))
    assert events.take_due(34) == ["default"]
