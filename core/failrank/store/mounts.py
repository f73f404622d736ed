"""Whether a folder is on a network share, by the system's table of mounts."""

from pathlib import Path

import psutil

_NETWORK_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "afs", "9p", "ceph", "lustre", "gpfs"),
    *("beegfs", "glusterfs", "ceph-fuse", "sshfs", "rclone", "s3fs", "gcsfuse", "juicefs", "gvfsd-fuse"),
}


def network_warnings(folder: Path) -> list[str]:
    """The folder need not exist yet."""
    if (system := _network_system(folder.resolve())) is None:
        return []
    return [
        f"The project is in a network folder ({system}), where SQLite cannot keep writers apart. Using it from two "
        "machines, or losing the connection, can lose labels. Move it to a local disk; the images can stay."
    ]


def _network_system(folder: Path) -> str | None:
    if folder.drive.startswith("\\\\"):  # Windows resolves a mapped drive to its share.
        return "a Windows share"
    above = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    # Of two mounts at one place, the later hides the earlier.
    mount = max(reversed(above), key=lambda mount: len(mount.mountpoint), default=None)
    system = mount.fstype.removeprefix("fuse.") if mount else None
    return system if system in _NETWORK_SYSTEMS else None
