"""AWS KMS's API through boto3. `cryptography` and OpenSSL judge the results."""

import base64
import hashlib
import hmac
import json
import time
from collections.abc import Iterator

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from kms_site import REGION, KmsSite, refused, running

MESSAGE = b"pay 5 to Ada"
HASHES = {
    "1": hashes.SHA1(),
    "256": hashes.SHA256(),
    "384": hashes.SHA384(),
    "512": hashes.SHA512(),
}
DER = (serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
DAY = 24 * 3600


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KmsSite]:
    with running(tmp_path_factory.mktemp("kms")) as site:
        yield site


def public_key(site: KmsSite, key: str):
    return serialization.load_der_public_key(site.kms.get_public_key(KeyId=key)["PublicKey"])


def sign(site: KmsSite, key: str, algorithm: str, message: bytes, kind: str = "RAW") -> bytes:
    """Also checks that the server accepts the signature, and no other."""
    request = {"KeyId": key, "SigningAlgorithm": algorithm, "Message": message, "MessageType": kind}
    signature = site.kms.sign(**request)["Signature"]
    assert site.kms.verify(**request, Signature=signature)["SignatureValid"]
    for wrong in [signature[:-1], signature[:9] + bytes([signature[9] ^ 1]) + signature[10:]]:
        with refused("KMSInvalidSignature"):
            site.kms.verify(**request, Signature=wrong)
    return signature


def test_every_spec_of_the_model_is_made_and_described(site: KmsSite) -> None:
    usages = {
        "SYM": "ENCRYPT_DECRYPT",
        "HMA": "GENERATE_VERIFY_MAC",
        "ML_K": "ENCAPSULATE_DECAPSULATE",
    }
    model = site.kms.meta.service_model
    for spec in model.shape_for("KeySpec").enum:
        usage = next((it for start, it in usages.items() if spec.startswith(start)), "SIGN_VERIFY")
        made = site.kms.create_key(KeySpec=spec, KeyUsage=usage, Description='a "key"')[
            "KeyMetadata"
        ]
        assert (made["KeySpec"], made["KeyUsage"], made["KeyState"]) == (spec, usage, "Enabled")
        assert made["Arn"] == f"arn:aws:kms:{REGION}:{made['AWSAccountId']}:key/{made['KeyId']}"
        assert abs(made["CreationDate"].timestamp() - time.time()) < 60
        assert made["Description"] == 'a "key"'
        assert site.kms.describe_key(KeyId=made["Arn"])["KeyMetadata"] == made
    for wrong in [{"KeySpec": "ECC_NIST_P256"}, {"KeyUsage": "SIGN_VERIFY"}, {"KeySpec": "DES"}]:
        with refused("Validation"):
            site.kms.create_key(**wrong)


@pytest.mark.parametrize(
    "spec",
    ["ECC_NIST_P256", "ECC_NIST_P384", "ECC_NIST_P521", "ECC_SECG_P256K1"]
    + ["RSA_2048", "RSA_3072", "RSA_4096"],
)
def test_ecdsa_and_rsa_sign_messages_and_digests(site: KmsSite, spec: str) -> None:
    key = site.key(spec, "SIGN_VERIFY")
    algorithms = site.kms.get_public_key(KeyId=key)["SigningAlgorithms"]
    assert len(algorithms) == (6 if spec.startswith("RSA") else 1)
    for algorithm in algorithms:
        hash_ = HASHES[algorithm[-3:]]
        how = [padding.PKCS1v15(), hash_]
        if "PSS" in algorithm:
            how[0] = padding.PSS(padding.MGF1(hash_), hash_.digest_size)
        elif "ECDSA" in algorithm:
            how = [ec.ECDSA(hash_)]
        digest = hashlib.new(hash_.name, MESSAGE).digest()
        for message, kind in [(MESSAGE, "RAW"), (digest, "DIGEST")]:
            public_key(site, key).verify(sign(site, key, algorithm, message, kind), MESSAGE, *how)
        for message, kind in [
            (digest[1:], "DIGEST"),
            (bytes(4097), "RAW"),
            (bytes(64), "PRE_HASH"),
        ]:
            with refused("Validation"):
                sign(site, key, algorithm, message, kind)
    with refused("InvalidKeyUsage"):
        sign(site, key, "SM2DSA", MESSAGE)
    with refused("InvalidKeyUsage"):
        site.kms.encrypt(KeyId=key, Plaintext=MESSAGE)
    with refused("InvalidKeyUsage"):
        site.kms.generate_mac(KeyId=key, Message=MESSAGE, MacAlgorithm="HMAC_SHA_256")


def test_ed25519_and_its_prehashed_form(site: KmsSite) -> None:
    # RFC 8032, section 7.3.
    seed = "833fe62409237b9d62ec77587520911e9a759cec1d19755b7da901b96dca3d42"
    due = bytes.fromhex(
        "98a70222f0b8121aa9d30f813d683f809e462b469c7ff87639499bb94e6dae41"
        "31f85042463c2a355a2003d062adf5aaa10b8c61e636062aaad11c2a26083406"
    )
    (site.folder / "rfc.der").write_bytes(bytes.fromhex("302e020100300506032b657004220420" + seed))
    site.run("warpseal key import rfc rfc.der")
    digest, algorithm = hashlib.sha512(b"abc").digest(), "ED25519_PH_SHA_512"
    assert sign(site, "rfc", algorithm, b"abc") == due
    assert sign(site, "rfc", algorithm, digest, "PRE_HASH") == due
    assert sign(site, "rfc", algorithm, digest, "DIGEST") == sign(site, "rfc", algorithm, digest)
    public_key(site, "rfc").verify(sign(site, "rfc", "ED25519_SHA_512", MESSAGE), MESSAGE)
    with refused("Validation"):
        sign(site, "rfc", "ED25519_SHA_512", digest, "DIGEST")


def test_lattices(site: KmsSite) -> None:
    key = site.key("ML_DSA_65", "SIGN_VERIFY")
    public = public_key(site, key)
    prefix = hashlib.shake_256(public.public_bytes_raw()).digest(64) + b"\0\0"
    mu = hashlib.shake_256(prefix + MESSAGE).digest(64)
    for message, kind in [(MESSAGE, "RAW"), (mu, "EXTERNAL_MU")]:
        public.verify(sign(site, key, "ML_DSA_SHAKE_256", message, kind), MESSAGE)
    with refused("Validation"):
        sign(site, key, "ML_DSA_SHAKE_256", mu, "DIGEST")

    key = site.key("ML_KEM_768", "ENCAPSULATE_DECAPSULATE")
    request = {"KeyId": key, "EncapsulationAlgorithm": "ML_KEM"}
    own = site.kms.encapsulate(**request)
    for secret, blob in [
        public_key(site, key).encapsulate(),
        (own["SharedSecret"], own["SharedSecretCiphertextBlob"]),
    ]:
        assert (
            site.kms.decapsulate(**request, SharedSecretCiphertextBlob=blob)["SharedSecret"]
            == secret
        )
    with refused("InvalidCiphertext"):
        site.kms.decapsulate(**request, SharedSecretCiphertextBlob=blob[1:])


def test_sm2_is_openssls(site: KmsSite) -> None:
    signer, cipher = site.key("SM2", "SIGN_VERIFY"), site.key("SM2")
    for name, content in {
        "signer": site.kms.get_public_key(KeyId=signer)["PublicKey"],
        "cipher": site.kms.get_public_key(KeyId=cipher)["PublicKey"],
        "signature": sign(site, signer, "SM2DSA", MESSAGE),
        "message": MESSAGE,
    }.items():
        (site.folder / name).write_bytes(content)
    tool = "openssl pkeyutl -pubin -keyform DER -in message"
    site.run(
        f"{tool} -inkey signer -verify -rawin -digest sm3 -sigfile signature -pkeyopt distid:1234567812345678"
    )
    site.run(f"{tool} -inkey cipher -encrypt -out sealed")
    request = {"KeyId": cipher, "EncryptionAlgorithm": "SM2PKE"}
    own = site.kms.encrypt(**request, Plaintext=MESSAGE)["CiphertextBlob"]
    for blob in [site.read("sealed"), own]:
        assert site.kms.decrypt(**request, CiphertextBlob=blob)["Plaintext"] == MESSAGE


@pytest.mark.parametrize(
    ("spec", "longests"),
    [("RSA_2048", [214, 190]), ("RSA_3072", [342, 318]), ("RSA_4096", [470, 446])],
)
def test_rsa_decrypts_what_its_public_key_encrypts(
    site: KmsSite, spec: str, longests: list[int]
) -> None:
    key = site.key(spec)
    for bits, longest in zip(["1", "256"], longests, strict=True):
        request = {"KeyId": key, "EncryptionAlgorithm": f"RSAES_OAEP_SHA_{bits}"}
        oaep = padding.OAEP(padding.MGF1(HASHES[bits]), HASHES[bits], None)
        own = site.kms.encrypt(**request, Plaintext=MESSAGE)["CiphertextBlob"]
        for blob in [public_key(site, key).encrypt(MESSAGE, oaep), own]:
            assert site.kms.decrypt(**request, CiphertextBlob=blob)["Plaintext"] == MESSAGE
        with refused("InvalidCiphertext"):
            site.kms.decrypt(**request, CiphertextBlob=own[:-1] + bytes([own[-1] ^ 1]))
        site.kms.encrypt(**request, Plaintext=bytes(longest))
        with refused("Validation"):
            site.kms.encrypt(**request, Plaintext=bytes(longest + 1))
        with refused("Validation", "symmetric"):
            site.kms.encrypt(**request, Plaintext=MESSAGE, EncryptionContext={"a": "b"})
    with refused("InvalidKeyUsage"):
        site.kms.decrypt(KeyId=key, CiphertextBlob=own)


def test_agreement_macs_and_random_bytes(site: KmsSite) -> None:
    key, peer = site.key("ECC_NIST_P384", "KEY_AGREEMENT"), ec.generate_private_key(ec.SECP384R1())
    request = {"KeyId": key, "KeyAgreementAlgorithm": "ECDH"}
    reply = site.kms.derive_shared_secret(**request, PublicKey=peer.public_key().public_bytes(*DER))
    assert reply["SharedSecret"] == peer.exchange(ec.ECDH(), public_key(site, key))
    for wrong in [ec.generate_private_key(ec.SECP256R1()).public_key().public_bytes(*DER), b"x"]:
        with refused("Validation"):
            site.kms.derive_shared_secret(**request, PublicKey=wrong)

    for bits, size in [(224, 56), (256, 32), (384, 48), (512, 64)]:
        secret = bytes(range(size))
        site.write("secret", base64.b64encode(secret).decode())
        site.run(f"warpseal key import mac-{bits} secret --key-type hmac")
        request = {"KeyId": f"mac-{bits}", "Message": MESSAGE, "MacAlgorithm": f"HMAC_SHA_{bits}"}
        mac = site.kms.generate_mac(**request)["Mac"]
        assert mac == hmac.digest(secret, MESSAGE, f"sha{bits}")
        assert site.kms.verify_mac(**request, Mac=mac)["MacValid"]
        for wrong in [mac[:16], mac[::-1]]:
            with refused("KMSInvalidMac"):
                site.kms.verify_mac(**request, Mac=wrong)
    with refused("InvalidKeyUsage", "HMAC_SHA_512"):
        site.kms.generate_mac(**request | {"MacAlgorithm": "HMAC_SHA_256"})

    assert len(set(site.kms.generate_random(NumberOfBytes=1024)["Plaintext"])) > 200
    for wrong in [{}, {"NumberOfBytes": 0}, {"NumberOfBytes": 1025}]:
        with refused("Validation"):
            site.kms.generate_random(**wrong)


def test_a_blob_is_as_documented_and_opens_only_whole_under_its_context(site: KmsSite) -> None:
    site.write("secret", base64.b64encode(bytes(range(32))).decode())
    site.run("warpseal key import cards secret --key-type aes256-gcm96")
    context = {"b": "é", "a": "bc"}
    blob = site.kms.encrypt(KeyId="cards", Plaintext=MESSAGE, EncryptionContext=context)[
        "CiphertextBlob"
    ]
    header = b"WSK1\0\0\0\1\5cards"
    header += hashlib.sha256(header).digest()[:4]
    bound = header + b"\0\0\0\1a\0\0\0\2bc\0\0\0\1b\0\0\0\2\xc3\xa9"
    rest = blob.removeprefix(header)
    assert AESGCM(bytes(range(32))).decrypt(rest[:12], rest[12:], bound) == MESSAGE

    reply = site.kms.decrypt(CiphertextBlob=blob, EncryptionContext=dict(sorted(context.items())))
    assert reply["Plaintext"] == MESSAGE and reply["KeyId"].endswith(":key/cards")
    for other in [{}, {"ab": "c", "b": "é"}, {"a": "bc"}, context | {"": ""}]:
        with refused("InvalidCiphertext"):
            site.kms.decrypt(CiphertextBlob=blob, EncryptionContext=other)
    for index in range(len(blob)):
        for damaged in [
            blob[: index or 1],
            blob[:index] + bytes([blob[index] ^ 1]) + blob[index + 1 :],
        ]:
            with refused("InvalidCiphertext"):
                site.kms.decrypt(CiphertextBlob=damaged, EncryptionContext=context)
    with refused("IncorrectKey"):
        site.kms.decrypt(KeyId=site.key(), CiphertextBlob=blob, EncryptionContext=context)


def test_data_keys_and_rotation(site: KmsSite) -> None:
    kms, key = site.kms, site.key()
    made = kms.generate_data_key(KeyId=key, KeySpec="AES_256")
    wrapped = kms.generate_data_key_without_plaintext(KeyId=key, NumberOfBytes=77)
    assert len(made["Plaintext"]) == 32 and "Plaintext" not in wrapped
    for wrong in [{}, {"KeySpec": "AES_128", "NumberOfBytes": 16}]:
        with refused("Validation"):
            kms.generate_data_key(KeyId=key, **wrong)
    for _ in range(3):
        kms.rotate_key_on_demand(KeyId=key)
    assert kms.decrypt(CiphertextBlob=made["CiphertextBlob"])["Plaintext"] == made["Plaintext"]
    assert len(kms.decrypt(CiphertextBlob=wrapped["CiphertextBlob"])["Plaintext"]) == 77
    pages = kms.get_paginator("list_key_rotations").paginate(
        KeyId=key, PaginationConfig={"PageSize": 2}
    )
    assert [len(page["Rotations"]) for page in pages] == [2, 1]

    renewed = kms.re_encrypt(CiphertextBlob=made["CiphertextBlob"], DestinationKeyId=key)
    site.run(f"warpseal key update {key} --min-version 4")
    assert kms.decrypt(CiphertextBlob=renewed["CiphertextBlob"])["Plaintext"] == made["Plaintext"]
    with refused("KMSInvalidState", "retired"):
        kms.decrypt(CiphertextBlob=made["CiphertextBlob"])

    assert not kms.get_key_rotation_status(KeyId=key)["KeyRotationEnabled"]
    kms.enable_key_rotation(KeyId=key, RotationPeriodInDays=90)
    status = kms.get_key_rotation_status(KeyId=key)
    assert status["KeyRotationEnabled"] and status["RotationPeriodInDays"] == 90
    assert abs(status["NextRotationDate"].timestamp() - time.time() - 90 * DAY) < 600
    shown = json.loads(site.run(f"warpseal key show {key} --json"))
    assert shown["upkeep"]["auto_rotate_period"] == 90 * DAY
    kms.disable_key_rotation(KeyId=key)
    assert not kms.get_key_rotation_status(KeyId=key)["KeyRotationEnabled"]
    with refused("UnsupportedOperation"):
        kms.rotate_key_on_demand(KeyId=site.key("ECC_NIST_P256", "SIGN_VERIFY"))


def test_keys_of_other_fronts(site: KmsSite) -> None:
    transit = site.vault.secrets.transit
    transit.create_key("derived", derived=True)
    site.run("warpseal key create convergent --type chacha20-poly1305 --convergent")
    for key in ["derived", "convergent"]:
        blob = site.kms.encrypt(KeyId=key, Plaintext=MESSAGE, EncryptionContext={"a": "b"})[
            "CiphertextBlob"
        ]
        assert (
            site.kms.decrypt(CiphertextBlob=blob, EncryptionContext={"a": "b"})["Plaintext"]
            == MESSAGE
        )
        with refused("InvalidCiphertext"):
            site.kms.decrypt(CiphertextBlob=blob)

    site.run("warpseal key create both --type rsa2048 --purpose sign-and-decrypt")
    described = site.kms.describe_key(KeyId="both")["KeyMetadata"]
    assert (len(described["SigningAlgorithms"]), len(described["EncryptionAlgorithms"])) == (6, 2)

    site.run("warpseal key create steady --type p256 --deterministic --hash sha512")
    old = sign(site, "steady", "ECDSA_SHA_256", MESSAGE)
    assert sign(site, "steady", "ECDSA_SHA_256", MESSAGE) == old
    public_key(site, "steady").verify(old, MESSAGE, ec.ECDSA(hashes.SHA256()))
    site.run("warpseal key rotate steady")
    assert sign(site, "steady", "ECDSA_SHA_256", MESSAGE) != old
    site.kms.verify(
        KeyId="steady", Message=MESSAGE, Signature=old, SigningAlgorithm="ECDSA_SHA_256"
    )

    site.run("warpseal key create small --type p224")
    assert "KeySpec" not in site.kms.describe_key(KeyId="small")["KeyMetadata"]
    with refused("InvalidKeyUsage"):
        sign(site, "small", "ECDSA_SHA_256", MESSAGE)


def test_disabling_and_scheduled_deletion(site: KmsSite) -> None:
    kms, key = site.kms, site.key()

    def state() -> str:
        return kms.describe_key(KeyId=key)["KeyMetadata"]["KeyState"]

    blob = kms.encrypt(KeyId=key, Plaintext=MESSAGE)["CiphertextBlob"]
    kms.disable_key(KeyId=key)
    assert state() == "Disabled"
    with refused("Disabled"):
        kms.decrypt(CiphertextBlob=blob)
    with refused("Disabled"):
        kms.enable_key_rotation(KeyId=key)
    with refused("KMSInvalidState"):
        kms.cancel_key_deletion(KeyId=key)
    with refused("Validation"):
        kms.schedule_key_deletion(KeyId=key, PendingWindowInDays=6)
    date = kms.schedule_key_deletion(KeyId=key, PendingWindowInDays=7)["DeletionDate"]
    assert abs(date.timestamp() - time.time() - 7 * DAY) < 60
    assert state() == "PendingDeletion" and "TO BE DELETED" in site.run(f"warpseal key show {key}")
    for call in [kms.enable_key, kms.schedule_key_deletion, kms.rotate_key_on_demand]:
        with refused("KMSInvalidState"):
            call(KeyId=key)
    with refused("KMSInvalidState"):
        kms.decrypt(CiphertextBlob=blob)
    with refused("KMSInvalidState"):
        kms.create_alias(AliasName="alias/doomed", TargetKeyId=key)
    kms.cancel_key_deletion(KeyId=key)
    assert state() == "Disabled"
    kms.enable_key(KeyId=key)
    assert kms.decrypt(CiphertextBlob=blob)["Plaintext"] == MESSAGE


def test_aliases_and_arns(site: KmsSite) -> None:
    kms, first, second, alias = site.kms, site.key(), site.key(), "alias/team/app_1"

    def used(key: str) -> str:
        return kms.encrypt(KeyId=key, Plaintext=MESSAGE)["KeyId"]

    with refused("NotFound"):
        used(alias)
    kms.create_alias(AliasName=alias, TargetKeyId=first)
    (entry,) = kms.list_aliases(KeyId=first)["Aliases"]
    assert used(alias) == used(entry["AliasArn"]) == used(first)
    with refused("AlreadyExists"):
        kms.create_alias(AliasName=alias, TargetKeyId=second)
    with refused("Validation"):
        kms.update_alias(AliasName=alias, TargetKeyId=site.key("HMAC_256", "GENERATE_VERIFY_MAC"))
    with refused("InvalidArn"):
        kms.schedule_key_deletion(KeyId=alias)
    kms.update_alias(AliasName=alias, TargetKeyId=second)
    assert used(alias) == used(second) and kms.list_aliases(KeyId=first)["Aliases"] == []

    elsewhere = "arn:aws-cn:kms:cn-north-1:111122223333:"
    assert used(f"{elsewhere}key/{first}") == f"{elsewhere}key/{first}"
    with refused("NotFound", "another account"):
        used(elsewhere + alias)
    for wrong in ["arn:aws:s3:::bucket", 'arn:aws:kms:a"b:1:key/x']:
        with refused("InvalidArn"):
            used(wrong)
    kms.delete_alias(AliasName=alias)
    for call in [
        lambda: used(alias),
        lambda: kms.delete_alias(AliasName=alias),
        lambda: used("a b"),
    ]:
        with refused("NotFound"):
            call()
    for wrong in ["app", "alias/", "alias/aws/s3", "alias/a b", "alias/" + "a" * 251]:
        with refused("InvalidAliasName"):
            kms.create_alias(AliasName=wrong, TargetKeyId=first)


def test_tags_descriptions_and_pages(site: KmsSite) -> None:
    def listed(call: str, member: str, **more) -> list:
        pages = list(kms.get_paginator(call).paginate(**more, PaginationConfig={"PageSize": 2}))
        assert all(len(page[member]) == 2 for page in pages[:-1])
        return [entry for page in pages for entry in page[member]]

    site.run("warpseal tenant create pages")
    kms = site.client_with("--tenant pages --allow all")
    tags = [{"TagKey": f"étiquette {index:02}", "TagValue": "x" * index} for index in range(50)]
    keys = [kms.create_key(Tags=tags[:5])["KeyMetadata"]["KeyId"] for _ in range(5)]
    for index, key in enumerate(keys * 2):
        kms.create_alias(AliasName=f"alias/{index}", TargetKeyId=key)
    assert [it["KeyId"] for it in listed("list_keys", "Keys")] == sorted(keys)
    assert [it["TargetKeyId"] for it in listed("list_aliases", "Aliases")] == keys * 2
    kms.tag_resource(KeyId=key, Tags=tags[3:])
    with refused("LimitExceeded"):
        kms.tag_resource(KeyId=key, Tags=[{"TagKey": "more", "TagValue": ""}])
    kms.untag_resource(KeyId=key, TagKeys=[it["TagKey"] for it in tags[7:]] + ["absent"])
    assert listed("list_resource_tags", "Tags", KeyId=key) == tags[:7]
    kms.update_key_description(KeyId=key, Description="é" * 8192)
    assert kms.describe_key(KeyId=key)["KeyMetadata"]["Description"] == "é" * 8192
    with refused("Validation"):
        kms.update_key_description(KeyId=key, Description="e" * 8193)
    for marker in ["nonsense", kms.list_aliases(Limit=1)["NextMarker"]]:
        with refused("InvalidMarker"):
            kms.list_keys(Marker=marker)
    with refused("Validation"):
        kms.list_keys(Limit=1001)


def test_nothing_is_accepted_and_then_ignored(site: KmsSite) -> None:
    kms, key = site.kms, site.key()
    before = kms.list_keys(Limit=1000)["Keys"]
    for more in [
        {"Policy": "{}"},
        {"MultiRegion": True},
        {"Origin": "EXTERNAL"},
        {"CustomKeyStoreId": "cks-1"},
        {"XksKeyId": "x"},
        {"BypassPolicyLockoutSafetyCheck": True},
    ]:
        with refused("UnsupportedOperation", next(iter(more))):
            kms.create_key(**more)
    assert kms.list_keys(Limit=1000)["Keys"] == before
    request = {"KeyId": key, "NumberOfBytes": 1}
    for more in [
        {"GrantTokens": ["x"]},
        {"DryRun": True},
        {"Recipient": {"AttestationDocument": b"x"}},
    ]:
        with refused("UnsupportedOperation", next(iter(more))):
            kms.generate_data_key(**request, **more)
    kms.generate_data_key(**request, GrantTokens=[], DryRun=False)
    kms.create_key(MultiRegion=False, Origin="AWS_KMS", BypassPolicyLockoutSafetyCheck=False)
    for call in [
        kms.put_key_policy,
        kms.get_key_policy,
        kms.create_grant,
        kms.generate_data_key_pair,
    ]:
        with refused("UnsupportedOperation"):
            call(KeyId=key)
