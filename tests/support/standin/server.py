"""Computes for every stand-in of this test process, so that none of them has to import onnx."""

import atexit
import shutil
import socketserver
import tempfile
import threading
from functools import cache


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        from tests.support.standin.trtfake import compute

        compute.serve(self.rfile, self.wfile)


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Tests kill stand-ins in the middle of a request."""


@cache
def address():
    folder = tempfile.mkdtemp(prefix="standin-")  # private to this user
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    server = _Server(f"{folder}/socket", _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address
