from stowage.model.pod import read_pod
from stowage.model.selectors import equalities
from tests.support.objects import foreign_pod, node
from tests.support.placing import cluster, repelled, selecting


def cpu_in_use(snapshot):
    assert snapshot.table.used("cpu")[0] == snapshot.pods.used.get("a", {}).get("cpu", 0)
    return snapshot.table.used("cpu")[0]


def test_a_pod_holds_room_while_it_terminates_but_not_once_it_has_finished():
    pod = foreign_pod("p", "a", "1")
    snapshot = cluster(node("a"), pod)
    pod["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
    snapshot.put(pod)
    assert (cpu_in_use(snapshot), len(snapshot.pods.terminating())) == (1000, 1)
    snapshot.put(pod | {"status": {"phase": "Succeeded"}})
    assert (cpu_in_use(snapshot), len(snapshot.pods.terminating())) == (0, 0)


def test_a_reservation_holds_room_once_until_its_pod_shows_as_bound():
    snapshot = cluster(node("a"))
    snapshot.pods.reserve(read_pod(foreign_pod("p", "a", "1")))
    snapshot.put(foreign_pod("p", None, "1"))
    assert cpu_in_use(snapshot) == 1000
    snapshot.put(foreign_pod("p", "a", "1"))
    snapshot.pods.release(("default", "p"))
    assert cpu_in_use(snapshot) == 1000


def test_a_released_reservation_leaves_the_waiting_pod_as_it_was():
    snapshot = cluster(node("a"), foreign_pod("p", None, "1"))
    snapshot.pods.reserve(read_pod(foreign_pod("p", "a", "1")))
    snapshot.pods.release(("default", "p"))
    assert (cpu_in_use(snapshot), snapshot.pods.get(("default", "p")).node) == (0, "")


def test_pods_are_found_by_label_as_they_come_change_and_go():
    snapshot = cluster(node("a"), foreign_pod("p", "a", labels={"app": "db"}), foreign_pod("other", "a"))

    def found():
        return [pod.name for pod in snapshot.pods.candidates(equalities({"app": "db"}), None)]

    assert found() == ["p"]
    snapshot.put(foreign_pod("q", "a", labels={"app": "db"}))
    snapshot.put(foreign_pod("p", "a", labels={"app": "web"}))
    assert found() == ["q"]
    snapshot.remove("Pod", "default", "q")
    assert found() == []


def test_a_term_is_known_for_as_long_as_one_pod_has_it():
    snapshot = cluster(node("a"), [foreign_pod(name, "a", **repelled(selecting("db"))) for name in "pq"])
    snapshot.remove("Pod", "default", "p")
    assert len(snapshot.pods.terms()) == 1
    snapshot.remove("Pod", "default", "q")
    assert not snapshot.pods.terms()
