"""A timestamp authority made with openssl, served on loopback."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.signed_bundles import run

_CONFIG = """
[ca]
default_ca = issuing
[issuing]
database = index
new_certs_dir = .
serial = serial
default_md = sha256
policy = anything
unique_subject = no
[anything]
commonName = supplied
[root]
basicConstraints = critical,CA:true
keyUsage = critical,keyCertSign
[stamping]
extendedKeyUsage = critical,timeStamping
[tsa]
default_tsa = answering
[answering]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


class Authority:
    def __init__(self, folder, until="20991231000000Z"):
        self.folder, self.ca = folder, folder / "ca.pem"
        folder.mkdir()
        (folder / "config").write_text(_CONFIG)
        (folder / "index").touch()
        (folder / "serial").write_text("01\n")
        for name, how in (("ca", "root -selfsign"), ("tsa", "stamping -cert ca.pem")):
            self._openssl(
                "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                f"-subj /CN={folder.name}-{name} -keyout {name}.key -out {name}.csr"
            )
            self._openssl(
                f"ca -batch -config config -keyfile ca.key -extensions {how} -notext "
                f"-startdate 20200101000000Z -enddate {until} -in {name}.csr -out {name}.pem"
            )

    def _openssl(self, words):
        return run("openssl", *words.split(), cwd=self.folder)

    def answer(self, query, at=None):
        """With `at`, as it would have answered then: openssl itself only knows the present."""
        (self.folder / "query").write_bytes(query)
        if at is None:
            return self._openssl("ts -reply -config config -queryfile query")
        self._openssl("ts -reply -config config -queryfile query -token_out -out token")
        info = self._openssl("cms -verify -noverify -inform DER -in token")
        info = re.sub(rb"\x18\x0f\d{14}Z", b"\x18\x0f" + at.encode(), info)
        (self.folder / "info").write_bytes(info)
        self._openssl(
            "cms -sign -binary -nodetach -cades -md sha256 -signer tsa.pem -inkey tsa.key "
            "-econtent_type id-smime-ct-TSTInfo -in info -outform DER -out token"
        )
        return self._openssl("ts -reply -token_in -in token")


@contextmanager
def serving(answer):
    """The address of a server that gives `answer(query)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.headers["Content-Type"] == "application/timestamp-query"
            reply = answer(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if reply else 503)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *ignored):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
