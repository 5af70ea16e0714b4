from stowage.api.pod_annotations import DYNAMIC_PORT_PREFIX, DYNAMIC_PORTS, dynamic_ports
from stowage.controller.apply.manifests import PodManifests
from tests.support.objects import foreign_pod, node, service, template
from tests.support.world import World


def test_waiting_pods_get_dynamic_ports_that_differ_and_that_no_pod_on_any_node_has():
    port, free = DYNAMIC_PORTS[0], set(DYNAMIC_PORTS[100:103])
    pod = template(cpu="9", annotations={f"{DYNAMIC_PORT_PREFIX}http": str(port)}, hostNetwork=True)
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": port}]
    other = foreign_pod("other", "a")
    other["spec"]["containers"][0]["ports"] = [
        {"containerPort": number, "hostPort": number} for number in DYNAMIC_PORTS if number not in free
    ]
    world = World(node("a"), other, service(replicas=3, template=pod))
    manifests = PodManifests(world.snapshot, [], refuse=None)
    made = [manifests.unbound(waiting.want) for waiting in world.plans[0][1].waiting]
    assert {number for each in made for number in dynamic_ports(each["metadata"]["annotations"]).values()} == free
