"""HTTPRoutes on a real API server, where the test answers for the gateway."""

from stowage.kube.resources import TRAFFIC_KINDS

ROUTES = TRAFFIC_KINDS["HTTPRoute"]
CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httproutes.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for tests"}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: HTTPRoute, plural: httproutes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
"""


def backends(cluster):
    [rule] = (cluster.get(ROUTES, "web") or {})["spec"]["rules"]
    return {each["name"]: each["weight"] for each in rule["backendRefs"]}


def answer(cluster, status="True", reason="Accepted"):
    generation = cluster.get(ROUTES, "web")["metadata"]["generation"]
    said = {"type": "Accepted", "status": status, "reason": reason, "message": "", "observedGeneration": generation}
    said["lastTransitionTime"] = "2027-01-01T00:00:00Z"
    parent = {"parentRef": {"name": "public"}, "controllerName": "example.com/gateway", "conditions": [said]}
    cluster.patch(ROUTES, "web", {"status": {"parents": [parent]}}, subresource="status")
