"""What pipelines call: -check-index, -preserve-counts, inspect, -purge, and a job with an autoscaler."""

import asyncio
import json
import re
import shlex

import pytest

from stowage.cli.main import exit_code
from stowage.errors import StowageError
from stowage.importers.options import ImportOptions
from stowage.operations.deploying import deploy, loading
from stowage.operations.workloads.modify_index import modify_index
from tests.support.live.waiting import wait_until_equal
from tests.unit.importers.nomad.jobs import job_text
from tests.unit.importers.nomad.test_scaling import check

PORT = 'network {{\n port "http" {{ static = {} }}\n }}\n'


@pytest.fixture
def stowage(cluster, capsys, tmp_path):
    """Runs a command in this process, with FILE for a job that has these lines in its group."""

    def call(words, group="", code=0):
        (path := tmp_path / "shop.nomad").write_text(job_text(group=group).replace('"shop"', '"my_shop"'))
        ended = exit_code(["--kubeconfig", str(cluster.kubeconfig), *shlex.split(words.replace("FILE", str(path)))])
        printed = capsys.readouterr()
        assert ended == code, printed
        return printed.err if code == 1 else printed.out

    return call


def replicas(cluster):
    return cluster.get("stjob", "my-shop")["spec"]["replicas"]


def test_a_pipeline_plans_runs_scales_inspects_and_purges(cluster, operator, stowage):
    cluster.add_node("a")
    group = 'update { min_healthy_time = "0s" }\n scaling = { min = 2, max = 5 }\n' + PORT.format(80)
    assert "Job Modify Index: 0\n" in stowage("job plan FILE", group, code=2)
    stowage("job run -detach -check-index 0 FILE", group)
    assert "already exists" in stowage("job run -detach -check-index=0 FILE", group, code=1)
    index = re.search(r"Index: (\d+)", stowage("job plan FILE", f"count = 3\n {group}", code=2))[1]

    assert "my.shop" in stowage("job stop -purge my.shop", code=1)  # This ID would give the same name.
    assert "allows 2 to 5 pods, not 9" in stowage("job scale my_shop 9", code=1)
    stowage(f"job scale -detach -check-index {index} my_shop 4")
    assert "has changed" in stowage(f"job run -detach -check-index {index} FILE", group, code=1)
    index = json.loads(stowage("job inspect my_shop"))["Job"]["JobModifyIndex"]
    stowage(f"job run -detach -preserve-counts -check-index {index} FILE", group)
    assert stowage("job inspect -t '{{(index .TaskGroups 0).Count}}' my_shop") == "4\n"

    cluster.wait_for_ready_pods("my-shop", 4)
    assert "no Service or Job named other" in stowage("job stop -purge my_shop other", code=1)
    stowage("job stop -purge -yes my_shop")
    assert (cluster.list("stjob"), cluster.pods()) == ([], [])
    wait_until_equal(lambda: cluster.list("svc"), [], "its Service to go")


@pytest.mark.parametrize("exists", [False, True])
def test_of_deploys_that_race_with_one_index_only_one_writes_anything(cluster, tmp_path, monkeypatch, exists):
    monkeypatch.setattr(cluster.client, "namespace", cluster.namespace)

    async def run(port, index=None):
        (path := tmp_path / f"{port}.nomad").write_text(job_text(group=PORT.format(port)))
        wanted = await loading.Files([path], ImportOptions()).for_cluster(cluster.client)
        await deploy.run(cluster.client, deploy.prepare(wanted), print, print, index)
        return port

    async def race(index):
        return await asyncio.gather(*(run(port, index) for port in range(81, 87)), return_exceptions=True)

    if exists:
        cluster.run(run(80))
    results = cluster.run(race(modify_index(cluster.get("stjob", "shop"))))

    [winner] = [each for each in results if not (isinstance(each, StowageError) and "--check-index" in str(each))]
    [container] = cluster.get("stjob", "shop")["spec"]["groups"][0]["template"]["spec"]["containers"]
    assert container["ports"][0]["containerPort"] == winner
    assert {port["port"] for port in cluster.get("svc", "shop")["spec"]["ports"]} - {80} == {winner}


def test_the_hpa_controller_scales_the_job_and_no_redeploy_sets_that_back(cluster, stowage):
    """Without metrics, the controller still brings the count up to a raised minimum."""
    group = f"scaling {{\n min = 2\n max = 5\n policy {{\n {check()} }}\n }}"
    stowage("job run -detach FILE", group)
    assert replicas(cluster) == 2
    assert cluster.get("hpa", "my-shop")["metadata"]["ownerReferences"][0]["name"] == "my-shop"
    cluster.patch("hpa", "my-shop", {"spec": {"minReplicas": 4}})
    wait_until_equal(lambda: replicas(cluster), 4, "the HPA to scale the Job")

    stowage("job run -detach FILE", group)
    cluster.apply(stowage("convert FILE", group))  # On the server's side and by force, as Flux applies.
    assert replicas(cluster) == 4

    assert "horizontalpodautoscaler.autoscaling/my-shop deleted" in stowage("job run -detach FILE", "count = 1")
    assert replicas(cluster) == 1


@pytest.mark.parametrize(("meanwhile", "count"), [("", 1), ("job scale -detach my_shop 7", 7)])
def test_a_deploy_that_removes_the_hpa_undoes_its_last_scaling_but_not_a_persons(
    cluster, stowage, tmp_path, monkeypatch, meanwhile, count
):
    monkeypatch.setattr(cluster.client, "namespace", cluster.namespace)
    stowage("job run -detach FILE", f"scaling {{\n min = 2\n max = 9\n policy {{\n {check()} }}\n }}")
    (path := tmp_path / "fixed.nomad").write_text(job_text(group="count = 1").replace('"shop"', '"my_shop"'))
    delete = cluster.client.delete

    async def delete_after_the_hpa_has_scaled(path, **options):
        await asyncio.to_thread(wait_until_equal, lambda: replicas(cluster), 2, "the HPA to scale the Job")
        await delete(path, **options)
        if meanwhile:
            await asyncio.to_thread(cluster.stowage, *meanwhile.split())

    async def run():
        wanted = await loading.Files([path], ImportOptions()).for_cluster(cluster.client)
        return await deploy.run(cluster.client, deploy.prepare(wanted), print, print)

    with monkeypatch.context() as patched:
        patched.setattr(cluster.client, "delete", delete_after_the_hpa_has_scaled)
        [returned] = cluster.run(run())

    assert (returned["spec"]["replicas"], replicas(cluster), cluster.list("hpa")) == (1, count, [])


def test_job_promote_promotes_the_latest_deployment_of_a_job_named_by_its_id(cluster, operator, stowage):
    cluster.add_node("a")
    group = 'update {\n canary = 1\n min_healthy_time = "0s"\n}\n'
    stowage("job run FILE", group)
    assert "cannot promote" in stowage("job promote my_shop", code=1)
    assert "no Service or Job named my-sh" in stowage("job promote my-sh", code=1)
    stowage("job run FILE", group + PORT.format(80))
    assert "Promoted my-shop" in stowage("job promote -verbose my_shop")
    assert [pod["metadata"]["labels"]["stowage.dev/track"] for pod in cluster.pods(live=True)] == ["stable"]
