"""Certificates for a fleet of clients, made with the openssl command."""

import subprocess

P256 = ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
# Each of these is for NAME.fleet.
ACCEPTED = {
    "ed25519": ["ed25519"],
    "p256": P256,
    "p384": ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"],
    "rsa": ["rsa:2048"],
}
# Words from the refusal of each, by a server that allows only *.fleet.
REFUSED = {
    None: "none was presented",
    "foreign": "does not lead to an authority",
    "expired": "has expired",
    "revoked": "is revoked",
    "web": "not for client authentication",
    "outsider": "name is not allowed",
}
CONFIGURATION = """
[ca]
default_ca = settings
[settings]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
default_days = 30
default_crl_days = 30
policy = policy
[policy]
commonName = optional
organizationName = optional
[authority]
basicConstraints = critical, CA:true
keyUsage = keyCertSign, cRLSign
[client]
extendedKeyUsage = clientAuth
subjectAltName = DNS:other-name.fleet
[web]
extendedKeyUsage = serverAuth
"""


def make_fleet(directory):
    """Writes root.crt, lists.crl, and for each client NAME.key and NAME.pem, which has its chain and
    its key."""

    def openssl(*arguments):
        subprocess.run(["openssl", *arguments], cwd=directory, check=True, capture_output=True)

    def ca(name, *arguments):
        files = ["-config", "config", "-cert", f"{name}.crt", "-keyfile", f"{name}.key"]
        openssl("ca", "-batch", "-notext", *files, *arguments)

    def request(name, key, subject, *arguments):
        new_key = ["-nodes", "-newkey", *key, "-keyout", f"{name}.key"]
        openssl("req", *new_key, "-subj", subject, "-out", f"{name}.crt", *arguments)

    def join(target, *parts):
        (directory / target).write_text("".join((directory / part).read_text() for part in parts))

    def issue(name, *flags, key=P256, issuer="root", subject=None, extensions="client"):
        request(name, key, subject or f"/CN={name}.fleet", "-out", "request")
        ca(issuer, "-in", "request", "-extensions", extensions, "-out", f"{name}.crt", *flags)
        issuers = ["middle.crt"] if issuer == "middle" else []
        join(f"{name}.pem", f"{name}.crt", *issuers, f"{name}.key")

    for name, text in [("config", CONFIGURATION), ("index", ""), ("serial", "01\n")]:
        (directory / name).write_text(text)
    for name in ["root", "other"]:
        request(name, P256, f"/CN={name}", "-x509")
    issue("middle", extensions="authority")
    for name, key in ACCEPTED.items():
        issue(name, key=key, issuer="middle" if name == "p256" else "root")
    issue("unnamed", subject="/O=fleet")
    issue("foreign", issuer="other")
    issue("expired", "-startdate", "20200101000000Z", "-enddate", "20200102000000Z")
    issue("revoked")
    issue("web", extensions="web")
    issue("outsider", subject="/CN=outsider")
    ca("root", "-revoke", "revoked.crt")
    for name in ["root", "middle"]:
        ca(name, "-gencrl", "-out", f"{name}.crl")
    join("lists.crl", "root.crl", "middle.crl")
    return directory
