"""The Linux namespaces that the servers run in.

Network: only loopback, since Ray probes outside addresses. Mount: a resolver of our own, so that
Services have names. Process: whatever the tests start ends with them, even if they are killed.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_IFREQ = struct.Struct("16sH22x")
RESOLV_CONF = Path("/etc/resolv.conf")
RESOLVER = "nameserver 127.0.0.1\n"


def enter(command: list[str]) -> NoReturn:
    if shutil.which("unshare") is None:
        sys.exit("the integration tests need Linux, and `unshare` from util-linux")
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    spaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    os.execvp("unshare", ["unshare", *as_root, *spaces, *command])


def furnish() -> None:
    """Bring loopback up and point the resolver at it."""
    if os.getpid() != 1 or interfaces_up():
        sys.exit("not in fresh namespaces; run `python -m tests.integration`")
    _ioctl(_SIOCSIFFLAGS, "lo", _ioctl(_SIOCGIFFLAGS, "lo") | _IFF_UP)
    with tempfile.NamedTemporaryFile("w") as file:
        Path(file.name).write_text(RESOLVER)
        subprocess.run(["mount", "--bind", file.name, RESOLV_CONF], check=True)


def require() -> None:
    if interfaces_up() != ["lo"] or RESOLV_CONF.read_text() != RESOLVER:
        raise RuntimeError("servers start only where loopback is all there is: `python -m tests.integration`")


def interfaces_up() -> list[str]:
    return [name for _, name in socket.if_nameindex() if _ioctl(_SIOCGIFFLAGS, name) & _IFF_UP]


def _ioctl(request: int, interface: str, flags: int = 0) -> int:
    with socket.socket() as handle:
        return int(_IFREQ.unpack(fcntl.ioctl(handle, request, _IFREQ.pack(interface.encode(), flags)))[1])
