"""Starting points that the tests in this folder share."""

from tests.support.objects import group, job, node, service, template
from tests.support.world import World

V1, V2, V3 = "app:1", "app:2", "app:3"


def cluster(names="abc", **options):
    """Each node is in a zone of its own name."""
    return World(*(zoned(name, name, **options) for name in names))


def zoned(name, zone, **options):
    return node(name, labels={"zone": zone}, **options)


def running(workload, names="abc", **options):
    world = cluster(names, **options)
    world.apply(workload)
    world.settle()
    return world


def web(replicas=3, names="abc", **spec):
    return running(service(replicas=replicas, **spec), names)


def batch(count=None, image="task:1", *, type="batch", periodic=None, **fields):
    fields = {"template": template(image), **fields}
    return job("task", group(count=count, **fields), type=type, **({"periodic": periodic} if periodic else {}))


def release(world, image=V2, **spec):
    world.edit(template=template(image), **spec)


def state(world, version=None):
    return world.deployment(version=version)["state"]


def verdict(world, kind="Ready", name="web"):
    condition = world.condition(kind, name)
    return condition["status"], condition["reason"]


def names_of(world, name="web", **which):
    return {pod.name for pod in world.pods(name, **which)}


def reasons(world, name="web"):
    return [event.reason for event in world.events(name)]


def warnings(world, name="web"):
    return " | ".join(world.status(name)["warnings"] or ())


def record(world, measure):
    """The values that `measure` takes from now on."""
    values = [measure()]
    world.watchers.append(lambda _: values.append(measure()))
    return values


def ready(world, **which):
    return sum(pod.ready for pod in world.pods(**which))


def with_claims(world):
    """A storage class whose volumes are bound at once, and the field that gives each index a claim of it."""
    for index in range(7):
        world.apply(*claim(f"data-web-{index}"))
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}


def claim(name, mode="ReadWriteOnce"):
    spec = {"accessModes": [mode], "volumeName": f"volume-{name}"}
    return (
        {"kind": "PersistentVolume", "metadata": {"name": f"volume-{name}"}, "spec": {}},
        {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec, "status": {"phase": "Bound"}},
    )


def mounting(name, image=V1):
    return template(image, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


def with_host_port(image):
    pod = template(image)
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return pod


def quota(**hard):
    return {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}}
