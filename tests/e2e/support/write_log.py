"""What really reaches a disk, as QEMU's blklogwrites records it in the format of dm-log-writes."""

import struct
from pathlib import Path

LOG = Path("writes.log")


def logging_disk(image, devices=("virtio-blk-pci",)):
    """The last device gets the disk."""
    LOG.touch()
    node = f"driver=blklogwrites,node-name=logged,file.driver=file,file.filename={image}"
    flags = [
        "-blockdev",
        f"{node},log.driver=file,log.filename={LOG}",
        *(word for it in devices for word in ("-device", it)),
    ]
    return [*flags[:-1], flags[-1] + ",drive=logged"]


def logged_entries():
    """QEMU updates this count at each flush."""
    with LOG.open("rb") as log:
        return struct.unpack("<16xQ", log.read(24))[0]


def logged_writes():
    """Yields each entry's offset, its bytes, and whether it is a flush."""
    flush, discard = 1, 4
    with LOG.open("rb") as log:
        log.seek(512)
        for _ in range(logged_entries()):
            sector, sectors, flags = struct.unpack("<QQQ488x", log.read(512))
            yield (
                sector * 512,
                bytes(sectors * 512) if flags & discard else log.read(sectors * 512),
                bool(flags & flush),
            )
