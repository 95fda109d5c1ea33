"""STAND-IN for adb and adbd, not the real programs. The "phone" is this machine, as STAND-IN.

Like adbd, it gives the shell one socket as both input and output, and reports the status only once
that socket and standard error have closed. The phone's programs lie in STAND_IN_PROGRAMS.
STAND_IN_ADB chooses a fault: unauthorized, two-phones or old.
"""

import os
import socket
import sys
from _thread import allocate_lock, start_new_thread
from contextlib import suppress


def copy(source, target, then=lambda: None):
    with suppress(OSError):
        while chunk := os.read(source, 2**16):
            while chunk:
                chunk = chunk[os.write(target, chunk) :]
    with suppress(OSError):
        then()


def run_shell(line):
    (near, far), (errors, far_errors) = socket.socketpair(), socket.socketpair()
    programs = os.environ["STAND_IN_PROGRAMS"]
    kept = {name: value for name, value in os.environ.items() if name.startswith("STAND_IN_")}
    os.chdir("/")
    child = os.posix_spawn(
        f"{programs}/sh",
        ["sh", "-c", line],
        {**kept, "PATH": programs, "HOME": "/"},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, end.fileno(), number)
            for number, end in enumerate((far, far, far_errors))
        ],
        setsid=True,
        setsigdef=[13],  # Python ignores SIGPIPE.
    )
    far.close()
    far_errors.close()
    (draining := allocate_lock()).acquire()
    start_new_thread(copy, (0, near.fileno(), lambda: near.shutdown(socket.SHUT_WR)))
    start_new_thread(copy, (errors.fileno(), 2, draining.release))
    copy(near.fileno(), 1)
    draining.acquire()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    words, fault = sys.argv[1:], os.environ.get("STAND_IN_ADB")
    if words[0] == "-s":
        if words[1] != "STAND-IN":
            sys.exit(f"error: device '{words[1]}' not found")
        words = words[2:]
    elif fault == "two-phones":
        sys.exit("error: more than one device/emulator")
    if fault == "unauthorized":
        sys.exit("error: device unauthorized.")
    if words == ["get-serialno"]:
        print("STAND-IN")
    elif words == ["features"]:
        print("" if fault == "old" else "cmd\nshell_v2")
    elif words[:2] == ["shell", "-T"]:  # A terminal would alter the bytes.
        run_shell(" ".join(words[2:]))  # adb quotes nothing.
    else:
        sys.exit(f"error: the stand-in does not know {words}")
