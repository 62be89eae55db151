"""The PKCS#11 module from threads and forks, and the calls that the programs leave out."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import hvac
import pkcs11
import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, x25519
from pkcs11 import MGF, Attribute, KeyType, Mechanism, ObjectClass
from pkcs11.util.ec import encode_ecdsa_signature


@pytest.fixture
def token(site, monkeypatch):
    monkeypatch.setenv("WARPSEAL_PKCS11_CONF", site.env["WARPSEAL_PKCS11_CONF"])
    library = pkcs11.lib(str(site.module))
    library.reinitialize()
    return library.get_token(token_label="all")


@pytest.fixture
def session(site, token):
    with token.open(user_pin=site.token, rw=True) as session:
        yield session


def create(site, name, options):
    site.run(f"warpseal key create {name} {options}")
    return serialization.load_pem_public_key(site.run(f"warpseal key public {name}").encode())


def private(session, name):
    return session.get_key(ObjectClass.PRIVATE_KEY, label=name)


def signs(key, public, text):
    signature = key.sign(text, mechanism=Mechanism.ECDSA_SHA256)
    public.verify(encode_ecdsa_signature(signature), text, ec.ECDSA(hashes.SHA256()))


def test_threads_and_forked_children_sign_at_once(site, token, session):
    public = create(site, "k", "--type p256")
    key = private(session, "k")
    signs(key, public, b"parent")

    def many(name):
        own = private(token.open(), "k")
        for count in range(100):
            signs(own, public, f"{name} {count}".encode())

    children = []
    for child in range(2):
        if (process := os.fork()) == 0:
            code = 1
            try:
                signs(key, public, b"with the parent's session")
                many(f"child {child}")
                code = 0
            finally:
                os._exit(code)
        children.append(process)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(many, range(8)))
    assert [os.waitpid(process, 0)[1] for process in children] == [0, 0]


def test_a_handle_keeps_its_version_and_outlasts_the_server(site, session):
    first = create(site, "k", "--type p256")
    old = private(session, "k")
    site.run("warpseal key rotate k")
    site.stop()
    site.start()
    signs(old, first, b"text")
    second = serialization.load_pem_public_key(site.run("warpseal key public k").encode())
    signs(private(session, "k"), second, b"text")

    with pytest.raises(pkcs11.AttributeSensitive):
        old[Attribute.VALUE]
    with pytest.raises(pkcs11.PKCS11Error):
        old.destroy()
    site.run("warpseal key update k --deletable")
    old.destroy()
    assert not list(session.get_objects())


def test_a_handle_never_passes_to_another_key(site, token):
    create(site, "k", "--type p256")
    site.run("warpseal tenant create other")
    other = site.run("warpseal token create --tenant other --allow all").strip()
    site.env["WARPSEAL_TOKEN"] = other
    create(site, "k", "--type p256")

    anchor = token.open()
    with token.open(user_pin=site.token):
        first = private(anchor, "k")
    with token.open(user_pin=other):
        with pytest.raises(pkcs11.ObjectHandleInvalid):
            first.sign(b"", mechanism=Mechanism.ECDSA_SHA256)
        second = private(anchor, "k")
        site.run("warpseal key update k --deletable")
        site.run("warpseal key delete k")
        create(site, "k", "--type p256")
        time.sleep(2.1)
        with pytest.raises(pkcs11.KeyHandleInvalid):
            second.sign(b"", mechanism=Mechanism.ECDSA_SHA256)


def test_a_revoked_token_ends_the_login(site, token):
    public = create(site, "k", "--type p256")
    brief = site.run("warpseal token create --allow use").strip()
    key = private(token.open(user_pin=brief), "k")
    hvac.Client(site.http, brief).auth.token.revoke_self()
    with pytest.raises(pkcs11.UserNotLoggedIn):
        signs(key, public, b"text")
    signs(private(token.open(user_pin=site.token), "k"), public, b"text")


def test_oaep_decrypts_and_pkcs1_does_not(site, session):
    public = create(site, "k", "--type rsa2048 --purpose decrypt")
    key, oaep = private(session, "k"), Mechanism.RSA_PKCS_OAEP
    sealed = public.encrypt(
        b"text", padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA256(), b"l")
    )
    parameters = (Mechanism.SHA256, MGF.SHA1, b"l")
    assert key.decrypt(sealed, mechanism=oaep, mechanism_param=parameters) == b"text"
    own = session.get_key(ObjectClass.PUBLIC_KEY, label="k").encrypt(b"", mechanism=oaep)
    assert key.decrypt(own, mechanism=oaep) == b""
    with pytest.raises(pkcs11.EncryptedDataInvalid):
        key.decrypt(sealed, mechanism=oaep)
    with pytest.raises(pkcs11.MechanismInvalid):
        key.decrypt(sealed, mechanism=Mechanism.RSA_PKCS)


def test_agreement_gives_the_peers_secret(site, session):
    theirs, encodings = ec.generate_private_key(ec.SECP256R1()), serialization
    point = theirs.public_key().public_bytes(
        encodings.Encoding.X962, encodings.PublicFormat.UncompressedPoint
    )
    due = theirs.exchange(ec.ECDH(), create(site, "p", "--type p256 --purpose agree"))
    other = x25519.X25519PrivateKey.generate()
    other_due = other.exchange(create(site, "x", "--type x25519"))

    def derive(name, peer):
        key = private(session, name)
        key.key_type = KeyType.EC  # This library has no name for X25519's.
        secret = key.derive_key(
            KeyType.GENERIC_SECRET,
            256,
            mechanism=Mechanism.ECDH1_DERIVE,
            mechanism_param=(pkcs11.KDF.NULL, None, peer),
            template={Attribute.SENSITIVE: False},
        )
        return secret[Attribute.VALUE]

    assert derive("p", point) == derive("p", b"\x04\x41" + point) == due
    assert derive("x", other.public_key().public_bytes_raw()) == other_due
    with pytest.raises(pkcs11.MechanismParamInvalid):
        derive("p", point[:-1] + bytes([point[-1] ^ 1]))


def test_a_key_pair_is_made_with_one_purpose_and_verifies_in_parts(site, session):
    capabilities = pkcs11.MechanismFlag.SIGN | pkcs11.MechanismFlag.VERIFY
    with pytest.raises(pkcs11.TemplateInconsistent):
        session.generate_keypair(KeyType.RSA, 2048, label="k")
    public, key = session.generate_keypair(
        KeyType.RSA, 2048, label="k", store=True, capabilities=capabilities
    )
    assert not key[Attribute.DECRYPT] and key[Attribute.NEVER_EXTRACTABLE]
    mechanism = Mechanism.SHA512_RSA_PKCS
    signature = key.sign(iter([b"te", b"xt"]), mechanism=mechanism)
    assert public.verify(iter([b"t", b"ext"]), signature, mechanism=mechanism)
    assert not public.verify(b"other", signature, mechanism=mechanism)
