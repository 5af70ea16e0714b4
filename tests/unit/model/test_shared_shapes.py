import copy
import weakref

import pytest

from stowage.model.pod import read_pod
from stowage.model.shape import read_shape
from tests.support.objects import foreign_pod

NEAR = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone", "labelSelector": {}}]}
HOLDS = {"name": "app", "resources": {"requests": {"cpu": "50m"}}}


def pod(name="web-0", namespace="default", container=None, status=None, **spec):
    document = foreign_pod(name, f"node-of-{name}", namespace=namespace, hostname=name, **spec)
    document["spec"]["containers"][0] |= {"env": [{"name": "POD", "value": name}], **(container or {})}
    document["spec"]["volumes"] = [{"name": f"token-of-{name}", "projected": {}}, *spec.get("volumes", ())]
    document["status"] |= status or {}
    return document


def test_pods_of_one_template_have_one_shape_which_goes_with_the_last_of_them():
    first, second = (read_pod(pod(name, priorityClassName="only-here")) for name in ("web-0", "web-1"))
    assert first.shape is second.shape
    shape = weakref.ref(first.shape)
    del first, second
    assert shape() is None


@pytest.mark.parametrize(
    ("common", "own"),
    [
        ({}, {"cpu": "2"}),
        ({}, {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}),
        ({}, {"tolerations": [{"operator": "Exists"}]}),
        ({}, {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-1"}}]}),
        ({}, {"volumes": [{"name": "data", "gcePersistentDisk": {"pdName": "data-1"}}]}),
        ({}, {"initContainers": [HOLDS | {"name": "proxy", "restartPolicy": "Always"}]}),
        ({}, {"status": {"containerStatuses": [HOLDS | {"allocatedResources": {"cpu": "3"}}]}}),
        (
            {"status": {"containerStatuses": [HOLDS]}},
            {"status": {"containerStatuses": [HOLDS], "conditions": [{"type": "Resize", "reason": "Infeasible"}]}},
        ),
        ({"affinity": {"podAffinity": NEAR}}, {"namespace": "other"}),
        ({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]}, {"name": "web-1"}),
    ],
)
def test_a_pod_that_differs_gets_the_shape_that_it_would_get_alone(common, own):
    document = pod(**common | own)
    untouched, metadata = copy.deepcopy(document), document["metadata"]
    other, shape = read_pod(pod(**common)).shape, read_pod(document).shape
    alone = read_shape(document["spec"], document["status"], metadata["namespace"], metadata["name"])
    assert (shape, shape.claims) == (alone, alone.claims) != (other, other.claims)
    assert document == untouched
