"""What NATS' nsc makes: an operator, its accounts and a user's .creds file. OpenSSL signs."""
import base64
import binascii
import json
import os
import subprocess

OPERATOR, ACCOUNT, USER, SEED = 14 << 3, 0, 20 << 3, 18 << 3
ED25519_KEY_HEADER = bytes.fromhex("302e020100300506032b657004220420")


def nkey(content):
    return base64.b32encode(content + binascii.crc_hqx(content, 0).to_bytes(2, "little")).decode().rstrip("=")


def base64url(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


class Key:
    def __init__(self, folder, kind):
        secret = os.urandom(32)
        self.path = folder / f"{os.urandom(4).hex()}.der"
        self.path.write_bytes(ED25519_KEY_HEADER + secret)
        public = subprocess.check_output(
            ["openssl", "pkey", "-inform", "DER", "-in", self.path, "-pubout", "-outform", "DER"])
        self.public = nkey(bytes([kind]) + public[-32:])
        self.seed = nkey(bytes([SEED | kind >> 5, (kind & 31) << 3]) + secret)

    def issue(self, subject, kind, **claims):
        """A JWT about the key `subject`."""
        parts = [{"typ": "JWT", "alg": "ed25519-nkey"},
                 {"iss": self.public, "sub": subject.public, "nats": {"type": kind, "version": 2, **claims}}]
        text = self.path.with_suffix(".txt")
        text.write_text(".".join(base64url(json.dumps(part).encode()) for part in parts))
        signature = subprocess.check_output(
            ["openssl", "pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", self.path, "-in", text])
        return f"{text.read_text()}.{base64url(signature)}"


class Operator:
    """`settings` go in a server's configuration."""

    def __init__(self, folder):
        self.folder = folder
        operator, system, self.account = Key(folder, OPERATOR), Key(folder, ACCOUNT), Key(folder, ACCOUNT)
        limits = dict.fromkeys("subs data payload conn disk_storage streams consumer".split(), -1)
        accounts = {system.public: operator.issue(system, "account"),
                    self.account.public: operator.issue(self.account, "account", limits=limits)}
        self.settings = (f'operator: "{operator.issue(operator, "operator")}"\n'
                         f'system_account: "{system.public}"\n'
                         f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}")

    def credentials(self, *publishes_to, reads=("_INBOX.>",)):
        user = Key(self.folder, USER)
        token = self.account.issue(user, "user", pub={"allow": publishes_to}, sub={"allow": reads},
                                   subs=-1, data=-1, payload=-1)
        return (f"-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n"
                f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n")
