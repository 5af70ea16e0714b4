"""Builders for storage objects that only a few tests need."""

BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


def attachment(volume_name, node_name, attacher="disks.example.com"):
    spec = {"attacher": attacher, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    metadata = {"name": f"{volume_name}-{node_name}"}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": metadata, "spec": spec}
