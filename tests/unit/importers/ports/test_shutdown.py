"""A pod that takes requests serves on for a moment when it is told to stop."""

import pytest

from stowage.importers.options import ImportOptions
from stowage.importers.swarm.single import Changes, update
from tests.unit.importers.nomad import jobs
from tests.unit.importers.ports.files import convert, port, stack

ROUTED = "deploy: {labels: [traefik.http.services.web.loadbalancer.server.port=80]}"


def sleep(seconds):
    return {"sleep": {"seconds": seconds}}


def stopping(pod):
    return pod["containers"][0].get("lifecycle", {}).get("preStop"), pod["terminationGracePeriodSeconds"]


@pytest.mark.parametrize(
    ("keys", "hook", "grace"),
    [
        ("tty: true", None, 10),
        ("ports: [80]", sleep(5), 15),
        (ROUTED, sleep(5), 15),
        ("ports: [80], stop_grace_period: 1s", sleep(5), 6),
        ("ports: [80], pre_stop: [{command: drain}]", {"exec": {"command": ["drain"]}}, 10),
    ],
)
def test_a_service_with_ports_or_routes_sleeps_before_its_grace_period(keys, hook, grace):
    assert stopping(convert(stack(keys)).objects[0]["spec"]["template"]["spec"]) == (hook, grace)


def test_a_new_grace_period_leaves_room_for_the_sleep():
    current = convert(stack("ports: [80]")).objects[0]

    changed = update(current, (), Changes({"stop-grace-period": "1s"}), ImportOptions()).objects[0]

    assert stopping(changed["spec"]["template"]["spec"]) == (sleep(5), 6)


@pytest.mark.parametrize(
    ("group", "hook", "grace"),
    [
        ("", None, 5),
        (port("http"), sleep(5), 10),
        (port("http") + 'shutdown_delay = "2s"', sleep(2), 7),
        (port("http") + 'shutdown_delay = "0s"', None, 5),
    ],
)
def test_a_group_with_ports_has_a_shutdown_delay_unless_it_sets_one(group, hook, grace):
    assert stopping(jobs.convert(group=group).pod) == (hook, grace)
