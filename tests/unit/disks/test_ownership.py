import os
import stat

import pytest

from stowage.disks import ownership, trees
from stowage.model.disks import DiskUse, Grant, read_disk_lease, read_disk_use, sticky_volume
from stowage.model.workloads.spec import Disk

GROUP = os.getgid() if os.geteuid() else 2000  # Only root can give files to any group.


def seen(path):
    status = path.lstat()
    return stat.S_IMODE(status.st_mode), status.st_gid


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "files"
    root.mkdir(0o700)
    (root / "folder").mkdir(0o700)
    (root / "folder/file").touch(0o400)
    return root


def test_the_group_gets_every_entry_and_nothing_that_a_link_points_to(root, tmp_path):
    (outside := tmp_path / "outside").mkdir(0o700)
    (outside / "file").touch(0o600)
    before = seen(outside), seen(outside / "file")
    (root / "to-folder").symlink_to(outside)
    (root / "to-file").symlink_to(outside / "file")
    (root / "program").touch()
    (root / "program").chmod(0o4705)
    os.mkfifo(root / "pipe", 0o600)

    ownership.apply_fs_group(root, GROUP, on_root_mismatch=False)

    modes = {".": 0o2770, "folder": 0o2770, "folder/file": 0o660, "program": 0o4765, "pipe": 0o660}
    assert {name: seen(root / name) for name in modes} == {name: (mode, GROUP) for name, mode in modes.items()}
    assert seen(root / "to-file")[1] == GROUP
    assert (seen(outside), seen(outside / "file")) == before


@pytest.mark.parametrize(("on_root_mismatch", "mode"), [(False, 0o660), (True, 0o600)])
def test_the_policy_says_whether_a_disk_that_has_the_group_is_gone_through_again(root, on_root_mismatch, mode):
    ownership.apply_fs_group(root, GROUP, on_root_mismatch)
    assert seen(root / "folder/file") == (0o660, GROUP)
    (root / "folder/file").chmod(0o600)

    ownership.apply_fs_group(root, GROUP, on_root_mismatch)

    assert seen(root / "folder/file") == (mode, GROUP)


def test_a_walk_that_was_cut_off_is_done_again(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trees, "MAX_DEPTH", 1)
        with pytest.raises(trees.TooDeep):
            ownership.apply_fs_group(root, GROUP, on_root_mismatch=True)

    ownership.apply_fs_group(root, GROUP, on_root_mismatch=True)

    assert seen(root / "folder/file") == (0o660, GROUP)


def test_the_policy_goes_from_the_pod_to_the_lease_and_an_older_lease_has_the_default():
    spec = {
        "volumes": [sticky_volume(Disk("1Ki", True, True))],
        "securityContext": {"fsGroupChangePolicy": "OnRootMismatch"},
    }
    metadata = Grant("default", "uid", "main", 0, "pod", "pod-uid", read_disk_use(spec)).metadata()
    assert read_disk_lease({"metadata": metadata}).grant.use == DiskUse(1024, True, on_root_mismatch=True)

    del metadata["annotations"]["disks.stowage.dev/fs-group-change-policy"]
    assert read_disk_lease({"metadata": metadata}).grant.use == DiskUse(1024, True, on_root_mismatch=False)
