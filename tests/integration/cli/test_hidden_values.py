"""Passwords stay out of what the commands print about a real cluster."""

import yaml

from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import service, template


def with_password(word, **spec):
    made = template(annotations={"example.com/login": word}, **spec)
    probe = {"httpGet": {"port": 80, "httpHeaders": [{"name": "Authorization", "value": word}]}}
    made["spec"]["containers"][0] |= {"args": ["--password", word], "readinessProbe": probe}
    return made


def test_plans_history_snapshots_and_errors_show_no_password(cluster, operator, tmp_path):
    cli, file, snapshot = Commands(cluster.kubeconfig), tmp_path / "file.yaml", tmp_path / "snapshot.json"
    cluster.add_node("a")
    printed = []
    for version, word in enumerate(("hunter2", "swordfish"), start=1):
        file.write_text(yaml.safe_dump(service(template=with_password(word), update={"minHealthyTime": "0s"})))
        printed += [cli.run("plan", file, "-o", form)[1] for form in ("text", "json")]
        cli.ok("run", "--detach", file)
        wait_until_equal(
            lambda: [cli.json("status")[0][key] for key in ("version", "status")], [version, "ready"], word
        )
    snapshot.write_text(cli.ok("snapshot"))
    assert cli.ok("plan", file, "--cluster", snapshot) == cli.ok("plan", file)
    printed += [snapshot.read_text(), cli.ok("history", "web"), cli.ok("history", "web", "-o", "json")]
    assert "containers[app].args: (hidden)" in printed[-2]

    # The API server quotes the whole template of a built-in Job when it refuses to change it.
    def batch(word):
        spec = {"suspend": True, "template": with_password(word, restartPolicy="Never")}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": spec}

    cluster.create(batch("hunter2"))
    file.write_text(yaml.safe_dump(batch("swordfish")))
    printed.append(cli.error("plan", file))
    assert "field is immutable" in printed[-1]

    assert [text for text in printed if "hunter2" in text or "swordfish" in text] == []


def test_a_policy_that_refuses_an_edit_does_not_get_to_print_the_password(cluster):
    cli = Commands(cluster.kubeconfig)
    cluster.apply(service(template=with_password("hunter2")))
    rule = {"apiGroups": ["stowage.dev"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["services"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}
    check = {
        "expression": "false",
        "messageExpression": "'refused: ' + object.spec.template.spec.containers[0].args[1]",
    }
    identity = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": cluster.namespace}}
    policy = {"matchConstraints": {"resourceRules": [rule], "namespaceSelector": here}, "validations": [check]}
    binding = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
    cluster.apply(
        identity | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        identity | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )

    refusal = wait_for(lambda: cli.run("restart", "--detach", "web")[2], "the policy to be in force")

    assert refusal.endswith("refused: (hidden)\n")
