"""A refusal by admission does not repeat a password of the template."""

from stowage.cluster.memory import Admission
from stowage.cluster.snapshot import Snapshot
from stowage.scheduler.evaluate import evaluate, factories_to_dry_run
from tests.support.objects import node, service, template


def test_a_refusal_that_quotes_an_argument_loses_it():
    made = template()
    made["spec"]["containers"][0]["args"] = ["--password=hunter2"]
    snapshot = Snapshot([node("a"), service(template=made)])
    [workload] = snapshot.workloads.values()
    refused = Admission(refusal="spec.template: the policy forbids --password=hunter2 in app")
    snapshot.memory.admissions[workload.uid] = {
        each.fingerprint(): refused for each in factories_to_dry_run(snapshot, workload)
    }

    assert evaluate(snapshot, workload, 0).problem == "spec.template: the policy forbids (hidden) in app"
