"""`stowage crds`, which the Helm chart runs before an install or an upgrade."""

from stowage.api.crds import manifests
from stowage.cli.app import App
from stowage.cli.options import Cluster
from stowage.kube.crd_upgrade import upgrade

app = App("Manage Stowage's CustomResourceDefinitions.")


@app.command()
async def apply(cluster: Cluster) -> None:
    """Create this release's CRDs, or upgrade older ones. Newer ones are kept."""
    async with cluster.connect() as client:
        for manifest in manifests():
            print(await upgrade(client, manifest))
