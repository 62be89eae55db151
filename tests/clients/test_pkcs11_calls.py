"""The PKCS#11 module from threads and forks, and the calls that the programs leave out."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import hvac
import pkcs11
import pytest
from conftest import Site
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, mldsa, padding, x25519
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from pkcs11 import MGF, Attribute, KeyType, Mechanism, ObjectClass
from pkcs11.mechanisms import MLDSAParameterSet, MLKEMParameterSet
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


def public_key(site: Site, name: str) -> PublicKeyTypes:
    return serialization.load_pem_public_key(site.run(f"warpseal key public {name}").encode())


def create(site, name, options):
    site.run(f"warpseal key create {name} {options}")
    return public_key(site, name)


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
    second = public_key(site, "k")
    signs(private(session, "k"), second, b"text")

    signs(private(session, "k@1"), first, b"text")
    signs(session.get_key(ObjectClass.PRIVATE_KEY, id=b"k@2"), second, b"text")

    with pytest.raises(pkcs11.AttributeSensitive):
        old[Attribute.VALUE]
    with pytest.raises(pkcs11.PKCS11Error):
        old.destroy()
    site.run("warpseal key update k --deletable")
    with pytest.raises(pkcs11.PKCS11Error):
        private(session, "k@1").destroy()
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


def test_ml_dsa_keys_are_made_and_imported_and_sign(site: Site, session: pkcs11.Session) -> None:
    for parameters, length in zip(MLDSAParameterSet, [2420, 3309, 4627], strict=True):
        template, name = {Attribute.PARAMETER_SET: parameters}, parameters.name
        public, key = session.generate_keypair(
            KeyType.ML_DSA, label=name, store=True, public_template=template
        )
        theirs = public_key(site, name)
        assert public[Attribute.VALUE] == theirs.public_bytes_raw()
        assert key[Attribute.PARAMETER_SET] == parameters
        signature = key.sign(iter([b"te", b"xt"]))
        assert len(signature) == length
        theirs.verify(signature, b"text")
        assert public.verify(b"text", signature) and not public.verify(b"other", signature)
    long = bytes(16 << 20)
    theirs.verify(key.sign(long), long)

    own = mldsa.MLDSA65PrivateKey.generate()
    session.create_object(
        {
            Attribute.CLASS: ObjectClass.PRIVATE_KEY,
            Attribute.KEY_TYPE: KeyType.ML_DSA,
            Attribute.PARAMETER_SET: MLDSAParameterSet.ML_DSA_65,
            Attribute.SEED: own.private_bytes_raw(),
            Attribute.LABEL: "own",
            Attribute.TOKEN: True,
        }
    )
    assert session.get_key(ObjectClass.PUBLIC_KEY, label="own").verify(b"", own.sign(b""))
    for secret in [Attribute.SEED, Attribute.VALUE]:
        with pytest.raises(pkcs11.AttributeSensitive):
            private(session, "own")[secret]


def test_ml_kem_gives_both_sides_one_secret(site: Site, session: pkcs11.Session) -> None:
    readable = {"template": {Attribute.SENSITIVE: False, Attribute.EXTRACTABLE: True}}
    for parameters, length in zip(MLKEMParameterSet, [768, 1088, 1568], strict=True):
        template = {Attribute.PARAMETER_SET: parameters}
        public, key = session.generate_keypair(
            KeyType.ML_KEM, label=parameters.name, store=True, public_template=template
        )
        ciphertext, secret = public.encapsulate_key(KeyType.AES, 256, **readable)
        same = key.decapsulate_key(ciphertext, KeyType.AES, **readable)
        assert len(ciphertext) == length and same[Attribute.VALUE] == secret[Attribute.VALUE]
    due, ciphertext = public_key(site, parameters.name).encapsulate()
    assert key.decapsulate_key(ciphertext, KeyType.AES, **readable)[Attribute.VALUE] == due
    with pytest.raises(pkcs11.WrappedKeyLenRange):
        key.decapsulate_key(ciphertext[1:], KeyType.AES, **readable)
    with pytest.raises(pkcs11.TemplateInconsistent):
        key.decapsulate_key(ciphertext, KeyType.AES, 128, **readable)


def test_a_session_key_leaves_the_server_with_its_session(site: Site, token: pkcs11.Token) -> None:
    def make(session: pkcs11.Session) -> pkcs11.PrivateKey:
        template = {Attribute.PARAMETER_SET: MLDSAParameterSet.ML_DSA_44}
        return session.generate_keypair(KeyType.ML_DSA, public_template=template)[1]

    def count() -> int:
        return len(site.run("warpseal key list").split())

    with token.open(user_pin=site.token, rw=True) as first:
        with token.open() as second:
            make(second)
            make(second).destroy()
            assert count() == 1 and not list(first.get_objects({Attribute.TOKEN: True}))
        assert count() == 0
        kept = make(first)
        kept.copy({Attribute.TOKEN: True, Attribute.ID: b"my key"})
        kept.destroy()
        make(first)
    assert count() == 1
    with token.open(user_pin=site.token) as session:
        assert private(session, "my key").sign(b"text")


def test_a_name_comes_before_an_alias(site: Site, token: pkcs11.Token) -> None:
    with token.open(user_pin=site.token, rw=True) as session:
        unnamed = session.generate_keypair(KeyType.RSA, 2048)[1]
        unnamed.copy({Attribute.TOKEN: True, Attribute.ID: b"k"})
        assert private(session, "k@1").key_type == KeyType.RSA
    public = create(site, "k", "--type p256")
    with token.open(user_pin=site.token) as session:
        signs(session.get_key(ObjectClass.PRIVATE_KEY, id=b"k"), public, b"text")


def test_a_version_published_ahead_does_not_sign_yet(site: Site, session: pkcs11.Session) -> None:
    first = create(site, "k", "--type p256 --publish-ahead 1h")
    site.run("warpseal key rotate k")
    signs(private(session, "k"), first, b"text")
    assert private(session, "k@2")[Attribute.EC_POINT] != private(session, "k")[Attribute.EC_POINT]
