from stowage.controller.reconcilers.traffic import includes_last_of_template
from tests.support.objects import node, service
from tests.support.world import World


def test_a_stop_takes_the_last_of_a_template_unless_a_ready_pod_of_it_stays():
    world = World(node("a"), service(replicas=2))
    world.settle()
    leaving, staying = world.pods()

    def is_last_beside(pod):
        return includes_last_of_template({leaving.uid: leaving}, [leaving, pod])

    assert not is_last_beside(staying)
    assert is_last_beside(staying._replace(ready=False))
    assert is_last_beside(staying._replace(deletion_due=1.0))
    assert is_last_beside(staying._replace(record=staying.record._replace(template="other")))
