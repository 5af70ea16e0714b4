import io
import json
import os
import socket
import stat

import pytest

from stowage.disks import archive, trees

MIB = 1 << 20


@pytest.fixture
def folders(tmp_path):
    """Make a tree to send, a folder to receive it, and a folder that neither side may touch."""
    made = [tmp_path / name for name in ("from", "to", "outside")]
    for folder in made:
        folder.mkdir()
    (made[2] / "secret").write_text("another pod's")
    yield made
    assert {path.name: path.read_text() for path in made[2].iterdir()} == {"secret": "another pod's"}
    assert sorted(tmp_path.iterdir()) == sorted(made)
    for folder in made:
        trees.remove(folder)


def packed(root):
    return b"".join(archive.pack(root))


def listing(root):
    def facts(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return status.st_mode, status.st_uid, status.st_gid, status.st_nlink, status.st_mtime_ns, content

    return {path.relative_to(root): facts(path) for path in (root, *root.rglob("*"))}


def nest(root, depth):
    folder = os.open(root, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("d", dir_fd=folder)
        outer, folder = folder, os.open("d", os.O_RDONLY, dir_fd=folder)
        os.close(outer)
    os.close(folder)


def test_a_tree_arrives_with_its_contents_modes_times_and_links(folders):
    source, target, outside = folders
    (source / "a" / "b").mkdir(parents=True)
    (source / "a" / "b" / "large").write_bytes(os.urandom(2 * MIB + 1))
    (source / os.fsdecode(b"not utf-8 \xff\n")).write_text("odd")
    (source / "é").touch()
    (source / "twin").hardlink_to(source / "a" / "b" / "large")
    (source / "way out").symlink_to(outside)
    os.mkfifo(source / "pipe")
    (source / "é").chmod(0o4711)
    (source / "a").chmod(0o2750)
    source.chmod(0o1777)

    archive.unpack(io.BytesIO(packed(source)), target, 3 * MIB)

    assert listing(target) == listing(source)
    assert b"secret" not in packed(source)


def test_a_socket_is_left_out(folders, monkeypatch):
    source, target, _ = folders
    monkeypatch.chdir(source)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")

    archive.unpack(io.BytesIO(packed(source)), target, MIB)

    assert stat.S_ISSOCK((source / "socket").lstat().st_mode)
    assert list(target.iterdir()) == []


def test_a_stream_that_is_cut_anywhere_is_refused(folders):
    source, target, _ = folders
    (source / "a").mkdir()
    (source / "a" / "file").write_text("some text")
    whole = packed(source)

    for length in range(len(whole)):
        with pytest.raises(archive.BadStream):
            archive.unpack(io.BytesIO(whole[:length]), target, MIB)
        trees.clear(target)


def test_both_ends_hold_a_sparse_file_to_its_full_length_while_the_limit_counts_its_blocks(folders):
    source, target, _ = folders
    with (source / "sparse").open("wb") as file:
        file.truncate(MIB)

    archive.check_size(source, MIB)
    with pytest.raises(archive.TooLarge):
        archive.check_size(source, MIB - 1)
    with pytest.raises(archive.TooLarge):
        archive.unpack(io.BytesIO(packed(source)), target, MIB - 1)
    assert not trees.is_over(source, MIB // 2)


def entry(kind, name, depth=1, **more):
    facts = {"mode": 0o777, "uid": os.getuid(), "gid": os.getgid(), "modified": 0}
    return {"kind": kind, "name": name, "depth": depth, **facts, **more}


@pytest.mark.parametrize(
    "entries",
    [
        [entry("file", "../outside/new")],
        [entry("folder", ".."), entry("file", "new", 2)],
        [entry("symlink", "link", target="../outside"), entry("file", "new", 2)],
        [entry("symlink", "link", target="../outside"), entry("folder", "link"), entry("file", "new", 2)],
        [entry("symlink", "link", target="../outside/secret"), entry("file", "link")],
        [entry("again", "twin", inode="../outside/secret")],
        [entry("again", "twin", inode=7)],
        [entry("device", "disk")],
        [entry("file", "file", size=-1)],
        [entry("folder", "second root", 0)],
    ],
)
def test_a_malformed_stream_is_refused_and_touches_nothing_outside(folders, entries):
    lines = [json.dumps(each) for each in (entry("folder", "root", 0), *entries, None)]

    with pytest.raises((archive.BadStream, FileExistsError, FileNotFoundError)):
        archive.unpack(io.BytesIO("\n".join([*lines, ""]).encode()), folders[1], MIB)


def test_the_limit_counts_empty_files_but_linked_ones_once_and_follows_no_link(folders):
    source, other, _ = folders
    (other / "large").write_bytes(os.urandom(4 * MIB))
    (source / "link").symlink_to(other)
    (source / "file").write_bytes(os.urandom(MIB // 2))
    (source / "twin").hardlink_to(source / "file")
    assert not trees.is_over(source, MIB)

    for number in range(1100):
        (source / str(number)).touch()
    assert trees.is_over(source, MIB)


def test_a_tree_too_deep_to_measure_is_over_its_size_and_is_removed_without_following_links(folders):
    source, target, outside = folders
    (source / "link").symlink_to(outside)
    nest(source, trees.MAX_DEPTH)
    assert not trees.is_over(source, 100 * MIB)
    archive.unpack(io.BytesIO(packed(source)), target, MIB)
    trees.remove(source / "d")

    nest(source, 2500)
    assert trees.is_over(source, 100 * MIB)
    trees.clear(source)

    assert list(source.iterdir()) == []


def test_a_file_that_is_moved_while_the_tree_is_measured_does_not_count_twice(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).mkdir()
    first, second = tmp_path.iterdir()
    (first / "file").write_bytes(os.urandom(600_000))
    walk = trees.walk

    def walk_beside_a_writer(folder, depth=1):
        for entry in walk(folder, depth):
            yield entry
            if entry.name == "file" and (first / "file").exists():
                (first / "file").rename(second / "file")

    monkeypatch.setattr(trees, "walk", walk_beside_a_writer)
    assert not trees.is_over(tmp_path, 1_000_000)
    assert trees.is_over(tmp_path, 500_000)
