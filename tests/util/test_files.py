import errno
import os
import stat

import pytest

from brickutils._util.files import check_writable, is_device_or_pipe, replacing


@pytest.fixture
def pipe(tmp_path):
    """A named pipe, and the descriptor of its reader."""
    os.mkfifo(path := tmp_path / "pipe")
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    yield path, reader
    os.close(reader)


def refusing(code):
    def refuse(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.mark.parametrize("through_link", [False, True])
def test_a_pipe_is_written_to_and_stays(pipe, tmp_path, through_link):
    path, reader = pipe
    (link := tmp_path / "link").symlink_to(path)
    check_writable(target := link if through_link else path)
    with replacing(target) as staging, open(staging, "wb") as file:
        file.write(b"..st")
        file.seek(0)
        file.write(b"fa")
    assert os.read(reader, 99) == b"fast"
    assert is_device_or_pipe(path) and link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [link, path]


def test_a_failed_writer_sends_nothing_to_a_pipe(pipe):
    path, reader = pipe
    with pytest.raises(KeyError), replacing(path) as staging:
        staging.write_bytes(b"half")
        raise KeyError
    assert os.read(reader, 99) == b""


def test_a_pipe_without_a_name_is_written_to():
    reader, writer = os.pipe()
    with open(reader, "rb") as source:
        with open(writer, "wb"):
            check_writable(f"/dev/fd/{writer}")
            with replacing(f"/dev/fd/{writer}") as staging:
                staging.write_bytes(b"new")
        assert source.read() == b"new"


@pytest.mark.parametrize(("call", "code"), [("chmod", errno.EPERM), ("fsync", errno.EINVAL)])
def test_a_file_system_may_lack_modes_and_flushing(tmp_path, monkeypatch, call, code):
    (path := tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, call, refusing(code))
    with replacing(path) as staging:
        staging.write_text("new")
    assert path.read_text() == "new"


def test_a_folder_need_not_be_flushed(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            refusing(errno.EACCES)()

    monkeypatch.setattr(os, "fsync", fsync)
    with replacing(tmp_path / "file") as staging:
        staging.write_text("new")
    assert (tmp_path / "file").read_text() == "new"


def test_data_that_did_not_reach_the_disk_replaces_nothing(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", refusing(errno.ENOSPC))
    with pytest.raises(OSError, match="left as it was"), replacing(path) as staging:
        staging.write_text("new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_the_mode_is_kept(tmp_path):
    (path := tmp_path / "file").touch(0o400)
    with replacing(path) as staging:
        staging.write_text("new")
    assert stat.S_IMODE(path.stat().st_mode) == 0o400
