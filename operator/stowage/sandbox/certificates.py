"""Writes throwaway keys and certificates for servers on loopback."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from stowage.sandbox.processes import LOOPBACK


@dataclass(frozen=True)
class Identity:
    authority: Path
    certificate: Path
    key: Path


def write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.touch(mode=0o600)
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    path.write_bytes(key.private_bytes(encoding, layout, serialization.NoEncryption()))
    return key


def write_identity(folder: Path, name: str) -> Identity:
    """Write a certificate for both server and client use, signed by a new CA whose key is then discarded."""
    identity = Identity(folder / f"{name}-ca.crt", folder / f"{name}.crt", folder / f"{name}.key")
    signer, issuer = ec.generate_private_key(ec.SECP256R1()), f"stowage-sandbox-{name}-ca"
    authority = _certificate(issuer, signer, issuer).add_extension(x509.BasicConstraints(True, 0), critical=True)
    addresses = [x509.IPAddress(ip_address(LOOPBACK)), x509.DNSName("localhost")]
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    leaf = _certificate(name, write_key(identity.key), issuer)
    for extension in (x509.SubjectAlternativeName(addresses), x509.ExtendedKeyUsage(uses)):
        leaf = leaf.add_extension(extension, critical=False)
    for path, builder in ((identity.authority, authority), (identity.certificate, leaf)):
        path.write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    return identity


def _certificate(subject: str, key: ec.EllipticCurvePrivateKey, issuer: str) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, issuer)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=3650),
    )
