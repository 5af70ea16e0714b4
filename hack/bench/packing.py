"""How tightly Jobs pack the pods of Alibaba's cluster-trace-gpu-v2023: they arrive in order, and none leaves.

usage: python hack/bench/packing.py FOLDER [--pods N]

FOLDER holds the trace's openb_node_list_all_node.csv and openb_pod_list_default.csv. GPUs are taken whole.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

from offline import job, node, schedule, template

from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError

GPU = "nvidia.com/gpu"


def rows(path, *columns):
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file)
            if lacking := [
                name for name in (*columns, "cpu_milli", "memory_mib") if name not in (reader.fieldnames or ())
            ]:
                raise StowageError(f"{path} has no column {lacking[0]}")
            return list(reader)
    except (UnicodeError, csv.Error) as error:
        raise StowageError(f"{path} is not CSV in UTF-8: {error}") from None
    except OSError as error:
        raise StowageError(f"cannot read {path}: {error.strerror}") from None


def amounts(row, gpus):
    return {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", GPU: row[gpus]}


def pack(folder, count):
    """Returns the pods that were left unplaced, and the nodes in use."""
    machines = rows(folder / "openb_node_list_all_node.csv", "sn", "gpu")
    pods = rows(folder / "openb_pod_list_default.csv", "name", "num_gpu")[:count]
    if not 0 < count == len(pods):
        raise StowageError(f"cannot take the first {count:,} pods of the trace in {folder}")
    snapshot = Snapshot(node(row["sn"], amounts(row, "gpu")) for row in machines)
    unplaced = 0
    for row in pods:
        plan, _ = schedule(snapshot, job(row["name"], 1, template("trace", amounts(row, "num_gpu"))))
        unplaced += not plan.place
    used, size = Counter(), Counter()
    for name, taken in snapshot.pods.used.items():
        used.update(taken)
        size.update(snapshot.nodes[name].allocatable)
    print(f"  {len(pods):,} pods: {unplaced} unplaced, on {len(snapshot.pods.used)} of {len(machines):,} nodes")
    shares = (f"{used[name] / size[name]:.0%} of {name}" for name in ("cpu", "memory", GPU) if size[name])
    print(f"  On those nodes they request {', '.join(shares)}")
    return unplaced, len(snapshot.pods.used)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pods", type=int, default=4000, help="target for 4,000: none unplaced, on at most 520 nodes")
    arguments = parser.parse_args()
    try:
        pack(arguments.folder, arguments.pods)
    except StowageError as problem:
        raise SystemExit(str(problem)) from None
