"""The tests' side of offline/sitecustomize.py."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HOOK_DIRECTORY = Path(__file__).parent / "offline"


@dataclass
class Guard:
    log: Path

    def environment(self, base=None):
        """For a child process, which hands the hook on to its own children."""
        base = dict(os.environ if base is None else base)
        directories = [str(HOOK_DIRECTORY), *filter(None, [base.get("PYTHONPATH")])]
        return base | {"PYTHONPATH": os.pathsep.join(directories), "OFFLINE_LOG": str(self.log)}

    def logged(self, kind):
        """The command lines that were "started", or the hosts that were "allowed" or "refused"."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [value for logged_kind, value in map(json.loads, lines) if logged_kind == kind]


@cache
def own_network():
    """Where Linux allows it, a prefix that leaves a command only loopback. This holds native code too."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    works = shutil.which("unshare") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if works else []
