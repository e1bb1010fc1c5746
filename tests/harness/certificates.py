import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fieldq_sim import tls_context
from tests.harness.process import require


@dataclass(frozen=True)
class Certificates:
    """The server's is for localhost and 127.0.0.1."""

    ca: Path
    server_cert: Path
    server_key: Path
    client_cert: Path
    client_key: Path

    def server_context(self, verify_client=False):
        return tls_context(self.server_cert, self.server_key, self.ca if verify_client else None)

    def client_context(self):
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.client_cert, self.client_key)
        return context


def make_certificates(directory):
    """A new authority each time: call it with another directory to get one that must not be trusted."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "openssl.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")

    def issue(name, *extensions):
        options = "req -x509 -config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
        options += f" -subj /CN=fieldq-test-{name} -keyout {name}.key -out {name}.pem"
        if name != "ca":
            options += " -CA ca.pem -CAkey ca.key"
        options += "".join(f" -addext {extension}" for extension in extensions)
        subprocess.run([require("openssl"), *options.split()], cwd=directory, check=True, capture_output=True)
        return directory / f"{name}.pem", directory / f"{name}.key"

    ca, _ = issue("ca", "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
    server = issue("server", "subjectAltName=DNS:localhost,IP:127.0.0.1", "extendedKeyUsage=serverAuth")
    return Certificates(ca, *server, *issue("client", "extendedKeyUsage=clientAuth"))
