"""A certificate authority for one run of the agent, which only the agent is told to trust."""

import ssl
from pathlib import Path

# Where OpenSSL, Go, requests, curl, Node, Deno, the AWS SDKs, gRPC, httplib2 and git look.
_TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "DENO_CERT"),
    *("AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS", "GIT_SSL_CAINFO"),
)
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


class Authority:
    def __init__(self) -> None:
        import trustme  # slow to load, and needed only offline

        self._authority = trustme.CA(organization_name="agentrr")
        self._contexts: dict[str, ssl.SSLContext] = {}

    def trust_variables(self, folder: Path) -> dict[str, str]:
        """Write the authority's certificate. Its key stays in memory."""
        path = folder / "authority.pem"
        self._authority.cert_pem.write_to_path(path)
        return dict.fromkeys(_TRUST_VARIABLES, str(path))

    def context_for(self, host: str) -> ssl.SSLContext:
        """Raises ValueError for a name that no certificate can hold."""
        if host not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["http/1.1", "h2"])  # h2 only for gRPC, which insists
            names = _LOOPBACK_NAMES if host in _LOOPBACK_NAMES else [host]
            self._authority.issue_cert(*names).configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]
