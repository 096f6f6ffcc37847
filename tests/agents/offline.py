"""Runs a program beside a mock of its provider. Start it where there is no other network.

offline.py REPLIES_FILE PORT PROGRAM [ARGUMENT]...
"""

import json
import subprocess
import sys
from pathlib import Path

from mock_server import serving

script, port, *program = sys.argv[1:]
with serving(*json.loads(Path(script).read_text()), port=int(port), log=f"{script}.requests"):
    status = subprocess.run(program).returncode
sys.exit(status)
