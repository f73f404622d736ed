from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from failrank import Project


@pytest.mark.parametrize(
    ("mounts", "system"),
    [
        ([("share", "nfs4")], "nfs4"),
        ([("share", "autofs"), ("share", "cifs")], "cifs"),
        ([("share/deep", "fuse.sshfs"), ("share", "ext4")], "sshfs"),
        ([("share/deep", "ext4"), ("share", "nfs")], None),
        ([("sha", "nfs"), ("link", "nfs")], None),
    ],
)
def test_a_project_in_a_network_folder_is_warned_of_until_it_is_moved(tmp_path, monkeypatch, caplog, mounts, system):
    table = [SimpleNamespace(mountpoint=str(tmp_path / at), fstype=kind) for at, kind in [("/", "ext4"), *mounts]]
    # Unless all are asked for, psutil leaves out the mounts that have no device.
    monkeypatch.setattr(psutil, "disk_partitions", lambda all=False: table if all else table[:1])
    (tmp_path / "share").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "share")
    project = Project.create(tmp_path / "link/deep/p", probs=np.eye(2))
    for said in (caplog.text, " ".join(project.status()["warnings"])):
        assert f"network folder ({system})" in said if system else "network" not in said
    assert Project.open(project.path.rename(tmp_path / "local")).status()["warnings"] == []
