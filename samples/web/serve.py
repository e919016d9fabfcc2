"""Translates wave.py for the browser, and serves the page on this machine: python samples/web/serve.py [PORT]"""

import contextlib
import functools
import http.server
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def main():
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with tempfile.TemporaryDirectory() as site:
        shutil.copytree(Path(__file__).parent, site, dirs_exist_ok=True)
        emit = [sys.executable, "-m", "transpile", "emit", "wave.py", "-t", "wgsl", "--host", "js", "-o", "."]
        subprocess.run(emit, cwd=site, check=True, stdout=subprocess.DEVNULL)
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
        with http.server.ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
            print(f"Open http://localhost:{server.server_port}/ in a browser that has WebGPU.", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                server.serve_forever()


if __name__ == "__main__":
    main()
