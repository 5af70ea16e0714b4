"""The steps that move core Services along with a rollout, and the objects that they may touch."""

import pytest

from stowage.api import names
from stowage.model.traffic.transitions import Pending, Transition, applied_digest, ports_digest
from stowage.model.workloads.workload import read_workload
from stowage.operations.manifests.merging import merged
from stowage.scheduler.traffic import services
from stowage.scheduler.traffic.servers import Server, Serving, serving
from stowage.scheduler.traffic.steps import next_step
from tests.support.objects import node, service, template
from tests.support.world import World

WORKLOAD = read_workload(merged(service(), {"metadata": {"namespace": "shop", "uid": "uid-web"}}))
PENDING = Pending(deploy="d", kinds=["Service"], ports="")
SELECTOR = {"app": "web"}


def server(ports, ready, new):
    declared = {(key, "TCP"): number for name, number in ports.items() for key in (name, number) if key}
    return Server(SELECTOR, declared, ready, new, current=new)


def spec(name, number, target):
    return {"selector": SELECTOR, "ports": [{"name": name, "port": number, "targetPort": target, "protocol": "TCP"}]}


def core_service(live, **transition):
    metadata = {"name": "web", "namespace": "shop", "labels": WORKLOAD.selector}
    document = {"kind": "Service", "metadata": metadata | {"ownerReferences": [WORKLOAD.owner_reference]}, "spec": live}
    record = Transition(deploy="d", applied=applied_digest(document), **transition).encode()
    return merged(document, {"metadata": {"annotations": {names.TRANSITION_ANNOTATION: record}}})


@pytest.mark.parametrize(
    ("old_target", "old_ports", "new_ports", "new_ready", "expected"),
    [
        pytest.param(8080, {None: 8080}, {"web": 8080}, 1, 8080, id="old pods without names keep the number"),
        pytest.param(8080, {"web": 8080}, {"web": 9090}, 0, "web", id="old pods with the name get it at once"),
        pytest.param("http", {"http": 8080}, {"web": 8080}, 0, 8080, id="two names for one number get the number"),
        pytest.param("http", {"http": 8080}, {"web": 9090}, 1, "http", id="with nothing in common most pods win"),
        pytest.param("http", {"http": 8080}, {"web": 9090}, 2, "web", id="the version being run wins a tie"),
        pytest.param(8080, {None: 8080}, {"web": 9090}, 1, "web", id="a number that new pods refuse loses"),
    ],
)
def test_a_port_gets_the_target_at_which_most_pods_answer(old_target, old_ports, new_ports, new_ready, expected):
    before, servers = spec("p", 80, old_target), [server(old_ports, 2, False), server(new_ports, new_ready, True)]

    during = services.during_rollout(before, before, spec("p", 80, "web"), servers)

    assert [port["targetPort"] for port in during["ports"]] == [expected]


def test_a_new_port_name_gets_endpoints_before_it_replaces_the_old_one_which_goes_last():
    before, after = spec("udp-80", 80, 8080), spec("web", 80, "web")
    document, state = (
        core_service(before, spec_before=before, spec_after=after),
        Serving([server({"web": 8080}, 1, True)], True),
    )

    steps = []
    while step := next_step(WORKLOAD, PENDING, state, [document]):
        document = merged(document, step.writes[0].patches[0])
        steps.append((step.needs, [(port["name"], port["port"]) for port in document["spec"]["ports"]]))

    assert steps == [
        (set(), [("udp-80", 80), ("web", 65535)]),
        ({("web", "web")}, [("web", 80), ("udp-80", 65535)]),
        ({("web", "web")}, [("web", 80)]),
    ]


def test_a_number_that_stays_never_loses_the_endpoints_of_its_earlier_name_in_the_same_write():
    before, after = spec("web", 8080, "web"), spec("web", 9090, "web")
    state = Serving([server({"web": 9090}, 1, True)], True)
    live = services.during_rollout(before, before, after, state.servers)
    document = core_service(live, spec_before=before, spec_after=after)

    seen = []
    while step := next_step(WORKLOAD, PENDING, state, [document]):
        assert step.after_pause
        document = merged(document, step.writes[0].patches[0])
        seen.append({port["port"]: port["name"] for port in document["spec"]["ports"]})

    assert seen == [{8080: "tcp-9090", 9090: "web"}, {9090: "web"}]


@pytest.mark.parametrize(
    "metadata",
    [
        {"namespace": "other"},
        {"labels": {names.WORKLOAD_LABEL: "other"}},
        {"labels": {names.KIND_LABEL: "Job"}},
        {"ownerReferences": None},
        {"ownerReferences": [WORKLOAD.owner_reference | {"uid": "an earlier one"}]},
        {"ownerReferences": [WORKLOAD.owner_reference, WORKLOAD.owner_reference | {"name": "other", "uid": "other"}]},
        {"annotations": {names.TRANSITION_ANNOTATION: None}},
        {"annotations": {names.TRANSITION_ANNOTATION: "{"}},
        {"annotations": {names.TRANSITION_ANNOTATION: Transition(deploy="another", remove=True).encode()}},
        {"annotations": {names.LAST_APPLIED: "applied since by kubectl"}},
    ],
    ids=str,
)
def test_only_what_is_labelled_owned_and_marked_by_this_deploy_is_removed(metadata):
    leaving, state = core_service(spec("p", 80, 80), remove=True), Serving(succeeded=True)

    assert next_step(WORKLOAD, PENDING, state, [leaving]).writes == [(leaving, ())]
    assert next_step(WORKLOAD, PENDING, state, [merged(leaving, {"metadata": metadata})]) is None


def test_a_record_cannot_set_other_fields_of_a_service():
    after = spec("p", 81, 80) | {"externalIPs": ["192.0.2.1"]}
    document = core_service(spec("p", 80, 80))
    record = Transition.model_construct(deploy="d", applied=applied_digest(document), spec_after=after).encode()
    document["metadata"]["annotations"][names.TRANSITION_ANNOTATION] = record

    (write,) = next_step(WORKLOAD, PENDING, Serving(succeeded=True), [document]).writes

    assert write.patches[0]["spec"]["ports"][0]["port"] == 81
    assert "externalIPs" not in write.patches[0]["spec"]


def listening_on(number, image="app:1"):
    pods = template(image)
    pods["spec"]["containers"][0]["ports"] = [{"containerPort": number}]
    return pods


@pytest.mark.parametrize(("number", "waits"), [(9090, True), (8080, False)])
def test_success_waits_for_stopping_pods_that_have_other_ports_until_they_are_overdue(number, waits):
    world = World(node("a"), service(template=listening_on(8080)))
    world.settle()
    old = world.pods()[0]._replace(deletion_asked=world.now, deletion_due=world.now + 30)
    world.edit(template=listening_on(number, "app:2"))
    world.settle()
    pending = PENDING.model_copy(update={"ports": ports_digest(world.workload().spec)})

    def state(pod, now):
        return serving(world.workload(), pending, world.revisions(), [*world.pods(), pod], now)[1:]

    assert state(old, old.deletion_due) == ((False, old.overdue_at) if waits else (True, None))
    assert state(old, old.overdue_at) == (True, None)
    assert state(old._replace(phase="Succeeded"), old.deletion_due) == (True, None)


def test_a_spec_with_other_ports_than_were_deployed_never_counts_as_the_deploys_success():
    world = World(node("a"), service(template=listening_on(9090)))
    pending = PENDING.model_copy(update={"ports": ports_digest(world.workload().spec)})

    def succeeded():
        return serving(world.workload(), pending, world.revisions(), world.pods(), world.now).succeeded

    world.edit(template=listening_on(9090, "app:2"))
    assert not succeeded()
    world.settle()
    assert succeeded()
    world.edit(template=listening_on(8080))
    world.settle()
    assert not succeeded()


def test_a_udp_port_that_gets_another_name_and_number_keeps_its_node_port_as_its_tcp_twin_does():
    def both(number, udp_name, **fields):
        ports = [{"name": "dns", "protocol": "TCP"}, {"name": udp_name, "protocol": "UDP"}]
        return {"type": "NodePort", "selector": SELECTOR, "ports": [each | {"port": number} | fields for each in ports]}

    before = both(53, "udp-53", nodePort=30053)

    after = services.after_rollout(before, before, both(54, "dns-udp"))

    assert [port["nodePort"] for port in after["ports"]] == [30053, 30053]
