from collections import Counter

import pytest

from stowage.whatif.compaction import compact
from tests.support.objects import foreign_pod
from tests.support.placing import NOW, ZONE, app, cluster, run, zones


@pytest.mark.parametrize("pods_a_zone", [4, 9, 30])
def test_taking_several_nodes_at_a_time_keeps_only_the_nodes_that_each_zone_needs(pods_a_zone):
    nodes = zones(a=12, b=12)
    snapshot = cluster(nodes, foreign_pod("other", "a5", cpu="0"))
    run(snapshot, app(2 * pods_a_zone, cpu="1", strategy="spread", spreads=[{"attribute": f"meta.{ZONE}"}]))
    result = compact(snapshot, nodes, NOW)

    needed = -(-pods_a_zone // 4)
    assert Counter(name[0] for name in result.needed) == {"a": needed, "b": needed}
    assert result.needed["a5"] == "default/other is not Stowage's to move"
    assert sorted([*result.spare, *result.needed]) == sorted(each["metadata"]["name"] for each in nodes)
    assert Counter(pod.node[0] for pod in snapshot.pods if pod.ours) == {"a": pods_a_zone, "b": pods_a_zone}
    assert {pod.node for pod in snapshot.pods} == snapshot.nodes.keys() == result.needed.keys()
