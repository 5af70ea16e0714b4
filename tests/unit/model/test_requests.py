from stowage.model.requests import pod_resources, read_limit_range, with_defaults


def container(cpu=None, name="app", limits=None, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu} if cpu else {}, "limits": limits or {}}, **fields}


def sidecar(cpu):
    return container(cpu, restartPolicy="Always")


def cpu_of(status=None, **spec):
    return pod_resources(spec, status or {})["cpu"]


def test_containers_and_sidecars_add_up():
    assert cpu_of(containers=[container("1"), container("2")], initContainers=[sidecar("500m")]) == 3500


def test_an_init_container_counts_with_the_sidecars_that_start_before_it():
    assert cpu_of(containers=[container("1")], initContainers=[sidecar("1"), container("4"), sidecar("2")]) == 5000


def test_pod_level_requests_replace_the_containers_and_overhead_comes_on_top():
    assert cpu_of(containers=[container("1")], resources={"requests": {"cpu": "3"}}, overhead={"cpu": "250m"}) == 3250


def test_a_pod_in_mid_resize_holds_the_larger_amount_unless_the_resize_is_infeasible():
    status = {"containerStatuses": [container("2", allocatedResources={"cpu": "2"})]}
    assert [cpu_of(status, containers=[container(cpu)]) for cpu in ("1", "3")] == [2000, 3000]
    status["conditions"] = [{"type": "PodResizePending", "reason": "Infeasible"}]
    assert cpu_of(status, containers=[container("3")]) == 2000


def test_a_missing_request_comes_from_the_limit_and_only_then_from_a_limit_range():
    item = {"type": "Container", "defaultRequest": {"cpu": "200m"}, "default": {"cpu": "1", "memory": "1Ki"}}
    ranges = [read_limit_range({"spec": {"limits": [item]}})]
    spec = with_defaults({"containers": [container(limits={"cpu": "2"}), container()]}, ranges)
    assert pod_resources(spec, {}) == {"cpu": 2200, "memory": 2048}
    assert pod_resources(spec, {}, "limits") == {"cpu": 3000, "memory": 2048}


def test_a_pod_level_limit_is_the_request_for_what_no_container_asks_for():
    spec = {"containers": [container("1")], "resources": {"limits": {"cpu": "2", "memory": "1Ki"}}}
    assert pod_resources(with_defaults(spec, []), {}) == {"cpu": 1000, "memory": 1024}
