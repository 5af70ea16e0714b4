import pytest

from stowage.errors import StowageError
from stowage.importers.core_services import Port
from stowage.importers.options import ImportOptions
from stowage.importers.swarm.single import Changes, create, update
from tests.support.stacks import Converted, convert_service

OPTIONS = ImportOptions()


def created(values=(), mode="replicated"):
    return Converted(create("app", mode, Changes(dict(values), image="busybox"), OPTIONS))


def updated(service, values=(), removed=(), published=()):
    return Converted(update(service, published, Changes(dict(values), dict(removed)), OPTIONS))


def test_flags_give_what_the_same_stack_file_gives(tmp_path):
    flags = {
        "replicas": "3",
        "placement-pref": ["spread=node.labels.rack"],
        "limit-memory": "1G",
        "env": ["A=b=c"],
        "publish": ["published=8080,target=80"],
        "mount": ["type=bind,src=/etc,dst=/host,ro", "source=data,target=/data"],
        "health-cmd": "true",
    }
    keys = """
        deploy: {replicas: 3, placement: {preferences: [spread: node.labels.rack]}, resources: {limits: {memory: 1G}}}
        environment: [A=b=c]
        ports: [8080:80]
        volumes: [/etc:/host:ro, data:/data]
        healthcheck: {test: "true"}
    """
    assert created(flags).objects == convert_service(tmp_path, keys, "volumes: {data: }").objects


@pytest.mark.parametrize(
    ("flag", "added", "removed"),
    [
        ("constraint", "node.role == manager", "node.role==manager"),
        ("placement-pref", "spread=node.labels.rack", "spread=node.labels.rack"),
        ("generic-resource", "gpu=1", "gpu"),
        ("label", "a=b", "a"),
        ("container-label", "a=two words", "a"),
        ("env", "A=1", "A"),
        ("group", "5", "5"),
        ("sysctl", "net.ipv4.tcp_syncookies=1", "net.ipv4.tcp_syncookies"),
        ("mount", "src=data,dst=/data", "/data"),
        ("secret", "db_key", "db_key"),
        ("config", "source=site,target=/etc/site", "site"),
        ("publish", "8080:80", "80"),
        ("network", "host", "host"),
        ("host", "db:192.0.2.1", "db"),
        ("dns", "192.0.2.53", "192.0.2.53"),
        ("dns-search", "example.com", "example.com"),
        ("dns-option", "ndots:2", "ndots:2"),
    ],
)
def test_removing_undoes_adding(flag, added, removed):
    before = created()
    changed = updated(before.services["app"], {flag: [added]})
    assert changed.objects == created({flag: [added]}).objects != before.objects
    published = [Port(8080, 80)] if flag == "publish" else []
    after = updated(changed.services["app"], removed={flag: [removed]}, published=published)
    assert (after.objects, after.warnings) == (before.objects, "")


def test_an_update_keeps_the_settings_that_it_does_not_name():
    flags = {"health-cmd": "true", "health-start-period": "1m", "restart-max-attempts": "4", "update-delay": "3s"}
    changes = {"health-interval": "10s", "restart-window": "1m", "update-order": "start-first"}
    assert updated(created(flags).services["app"], changes).objects == created(flags | changes).objects


def test_an_update_leaves_the_rest_of_a_hand_written_service_alone():
    container = {"name": "c", "image": "x", "resources": {"limits": {"cpu": "1"}}, "securityContext": {}}
    pod = {"containers": [container], "volumes": [{"name": "spare", "emptyDir": {}}]}
    spec = {"mode": "replicated", "update": {"minHealthyTime": "9m"}, "template": {"spec": pod}}
    service = {"apiVersion": "stowage.dev/v1alpha1", "kind": "Service", "metadata": {"name": "app"}, "spec": spec}
    assert updated(service, {"replicas": "4"}).spec == spec | {"replicas": 4}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"reserve-memory": "lots"}, "--reserve-memory: must be a size"),
        ({"mount": ["taget=/a"]}, "--mount: unknown option 'taget'; did you mean target"),
        ({"replicas": "2"}, "--replicas: a global service"),
    ],
)
def test_an_error_names_the_flag(values, message):
    with pytest.raises(StowageError, match=message):
        created(values, mode="global")
