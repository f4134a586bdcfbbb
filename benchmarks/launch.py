"""Runs a command, and writes what it cost to a file: `python -S launch.py FILE COMMAND...`.

A process's peak memory starts from that of its parent, so the parent has to be this small.
"""

import os
import sys
import time

start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ)
os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
seconds = time.perf_counter() - start
with open(f"/proc/{pid}/stat") as file:
    user, system = map(int, file.read().rpartition(")")[2].split()[11:13])
# These figures cover the children that the process has waited for, as gpuobj does.
_, status, usage = os.wait4(pid, 0)
own = (user + system) / os.sysconf("SC_CLK_TCK")
with open(sys.argv[1], "w") as file:
    print(seconds, usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime, own, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
