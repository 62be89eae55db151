"""What PKCS#11 demands of a module, through raw calls that no library would make."""

from collections.abc import Iterator
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Array,
    addressof,
    byref,
    c_char,
    c_ulong,
    c_void_p,
    cast,
    create_string_buffer,
    string_at,
)
from struct import pack

import pytest
from conftest import Site
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from pkcs11 import Attribute, KeyType, Mechanism, ObjectClass

# Each function's place in CK_FUNCTION_LIST_3_2, which begins as the earlier lists do.
PLACES = {
    "Initialize": 0,
    "Finalize": 1,
    "GetInfo": 2,
    "GetMechanismInfo": 8,
    "OpenSession": 12,
    "Login": 18,
    "Logout": 19,
    "CreateObject": 20,
    "DestroyObject": 22,
    "GetAttributeValue": 24,
    "SetAttributeValue": 25,
    "FindObjectsInit": 26,
    "FindObjects": 27,
    "FindObjectsFinal": 28,
    "DecryptInit": 33,
    "Decrypt": 34,
    "SignInit": 42,
    "Sign": 43,
    "SignUpdate": 44,
    "VerifyInit": 48,
    "Verify": 49,
    "VerifyUpdate": 50,
    "GenerateKeyPair": 59,
    "DeriveKey": 62,
    "GetFunctionStatus": 65,
    "CancelFunction": 66,
    "LoginUser": 70,
    "SessionCancel": 71,
    "MessageSignInit": 82,
    "EncapsulateKey": 92,
    "VerifySignatureInit": 94,
    "VerifySignature": 95,
    "VerifySignatureUpdate": 96,
    "VerifySignatureFinal": 97,
}
OK = 0
FUNCTION_FAILED = 0x6
ARGUMENTS_BAD = 0x7
CANT_LOCK = 0xA
ATTRIBUTE_READ_ONLY = 0x10
ACTION_PROHIBITED = 0x1B
ENCRYPTED_DATA_LEN_RANGE = 0x41
FUNCTION_NOT_PARALLEL = 0x51
FUNCTION_NOT_SUPPORTED = 0x54
KEY_HANDLE_INVALID = 0x60
KEY_TYPE_INCONSISTENT = 0x63
MECHANISM_PARAM_INVALID = 0x71
OBJECT_HANDLE_INVALID = 0x82
OPERATION_ACTIVE = 0x90
OPERATION_NOT_INITIALIZED = 0x91
SIGNATURE_INVALID = 0xC0
TEMPLATE_INCONSISTENT = 0xD1
BUFFER_TOO_SMALL = 0x150
OS_LOCKING_OK = 2
USER, CONTEXT_SPECIFIC = 1, 2
HEDGE_PREFERRED, HEDGE_REQUIRED, DETERMINISTIC_REQUIRED = range(3)
TO_SIGN, TO_VERIFY = 0x800, 0x2000
DESTROYABLE, ALLOWED_MECHANISMS = 0x172, 0x40000600
YES, NO = b"\1", b"\0"
P256 = bytes.fromhex("06082a8648ce3d030107")

Attributes = list[tuple[int, bytes]]


def words(*numbers: int) -> bytes:
    return pack(f"{len(numbers)}L", *numbers)


class Module:
    """The module, with a session in which the user is logged in."""

    def __init__(self, site: Site, version: bytes | None = None) -> None:
        interface = POINTER(c_void_p)()
        assert CDLL(str(site.module)).C_GetInterface(b"PKCS 11", version, byref(interface), 0) == OK
        self.functions = cast(interface[1], POINTER(c_void_p))
        self.kept: list[Array[c_char]] = []
        self.pin = site.token.encode()
        self.call("Finalize", None)
        assert self.call("Initialize", None) == OK
        session = c_ulong()
        assert self.call("OpenSession", 0, 6, None, None, byref(session)) == OK
        self.session = session.value
        assert self.log_in() == OK

    def call(self, name: str, *arguments: object) -> int:
        function = CFUNCTYPE(c_ulong, *[c_void_p] * len(arguments))
        return function(self.functions[1 + PLACES[name]])(*arguments)

    def __call__(self, name: str, *arguments: object) -> int:
        return self.call(name, self.session, *arguments)

    def log_in(self, user: int = USER) -> int:
        return self("Login", user, self.pin, len(self.pin))

    def address(self, value: bytes) -> int:
        self.kept.append(create_string_buffer(value))
        return addressof(self.kept[-1])

    def template(self, attributes: Attributes) -> tuple[bytes, int]:
        each = (words(kind, self.address(value), len(value)) for kind, value in attributes)
        return b"".join(each), len(attributes)

    def mechanism(self, kind: int, parameters: bytes = b"") -> bytes:
        return self.template([(kind, parameters)])[0]

    def find(self, name: str, kind: int = ObjectClass.PRIVATE_KEY) -> int:
        wanted = [(Attribute.LABEL, name.encode()), (Attribute.CLASS, words(kind))]
        handle, count = c_ulong(), c_ulong()
        assert self("FindObjectsInit", *self.template(wanted)) == OK
        assert self("FindObjects", byref(handle), 1, byref(count)) == self("FindObjectsFinal") == OK
        assert count.value == 1
        return handle.value

    def attribute(self, handle: int, kind: int) -> bytes | int:
        """Its value, or the failure."""
        room = create_string_buffer(1024)
        asked = (c_ulong * 3)(kind, addressof(room), len(room))
        return self("GetAttributeValue", handle, asked, 1) or room.raw[: asked[2]]

    def labels(self, wanted: Attributes) -> list[bytes | int]:
        handles, count = (c_ulong * 64)(), c_ulong()
        assert self("FindObjectsInit", *self.template(wanted)) == OK
        assert self("FindObjects", handles, 64, byref(count)) == self("FindObjectsFinal") == OK
        return [self.attribute(handle, Attribute.LABEL) for handle in handles[: count.value]]

    def finish(self, name: str, data: bytes, room: int = 512) -> int:
        return self(name, data, len(data), create_string_buffer(room), byref(c_ulong(room)))


@pytest.fixture
def module(site: Site, monkeypatch: pytest.MonkeyPatch) -> Iterator[Module]:
    monkeypatch.setenv("WARPSEAL_PKCS11_CONF", site.env["WARPSEAL_PKCS11_CONF"])
    site.run("warpseal key create k --type p256")
    module = Module(site)
    yield module
    module.call("Finalize", None)


def test_locks_legacy_calls_and_second_logins_get_their_own_answers(module: Module) -> None:
    assert module("GetFunctionStatus") == module("CancelFunction") == FUNCTION_NOT_PARALLEL
    assert module.log_in(CONTEXT_SPECIFIC) == OPERATION_NOT_INITIALIZED
    assert module.call("Finalize", None) == OK
    lock = CFUNCTYPE(c_ulong, c_void_p)(lambda _: OK)
    own = c_void_p.from_buffer(lock).value or 0
    for arguments, due in [
        (words(own, 0, 0, 0, OS_LOCKING_OK, 0), ARGUMENTS_BAD),
        (words(own, own, own, own, 0, 0), CANT_LOCK),
        (words(own, own, own, own, OS_LOCKING_OK, 0), OK),
    ]:
        assert module.call("Initialize", arguments) == due


def test_a_logout_ends_private_handles_for_good(module: Module) -> None:
    private, public = module.find("k"), module.find("k", ObjectClass.PUBLIC_KEY)
    ecdsa = module.mechanism(Mechanism.ECDSA_SHA256)
    assert module("Logout") == OK
    assert module.attribute(private, Attribute.LABEL) == OBJECT_HANDLE_INVALID
    assert module.log_in() == OK
    assert module("SignInit", ecdsa, private) == KEY_HANDLE_INVALID
    assert module.attribute(public, Attribute.LABEL) == b"k"
    assert module("SignInit", ecdsa, module.find("k")) == module.finish("Sign", b"text") == OK


def test_an_operation_outlasts_a_short_buffer_but_no_mix_of_calls(module: Module) -> None:
    ecdsa, key = module.mechanism(Mechanism.ECDSA_SHA256), module.find("k")
    assert module("SignInit", ecdsa, key) == OK
    assert module.finish("Sign", b"text", room=63) == BUFFER_TOO_SMALL
    assert module.finish("Sign", b"text", room=64) == OK
    assert module("SignInit", ecdsa, key) == module("SignUpdate", b"te", 2) == OK
    assert module.finish("Sign", b"xt") == OPERATION_ACTIVE
    assert module.finish("Sign", b"xt") == OPERATION_NOT_INITIALIZED
    assert module("VerifyInit", ecdsa, module.find("k", ObjectClass.PUBLIC_KEY)) == OK
    assert module("VerifyUpdate", b"te", 2) == OK
    assert module("Verify", b"xt", 2, bytes(64), 64) == OPERATION_ACTIVE


def test_wrong_parameters_and_lengths_are_named(site: Site, module: Module) -> None:
    site.run("warpseal key create e --type ed25519")
    site.run("warpseal key create r --type rsa2048 --purpose decrypt")
    surplus = module.mechanism(Mechanism.ECDSA, b"surplus")
    assert module("SignInit", surplus, module.find("k")) == MECHANISM_PARAM_INVALID
    for length, due in [(0, MECHANISM_PARAM_INVALID), (256, MECHANISM_PARAM_INVALID), (1, OK)]:
        context = module.mechanism(Mechanism.EDDSA, words(0, length, module.address(bytes(256))))
        assert module("SignInit", context, module.find("e")) == due
    assert module.finish("Sign", b"text") == OK
    oaep = module.mechanism(Mechanism.RSA_PKCS_OAEP, words(Mechanism.SHA256, 2, 1, 0, 0))
    assert module("DecryptInit", oaep, module.find("r")) == OK
    assert module.finish("Decrypt", bytes(255)) == ENCRYPTED_DATA_LEN_RANGE


def test_a_template_is_met_or_nothing_is_made(site: Site, module: Module) -> None:
    def generate(more: Attributes) -> int:
        public = module.template([(Attribute.EC_PARAMS, P256)])
        private = module.template([(Attribute.TOKEN, YES), (Attribute.LABEL, b"new"), *more])
        how = module.mechanism(Mechanism.EC_KEY_PAIR_GEN)
        return module("GenerateKeyPair", how, *public, *private, byref(c_ulong()), byref(c_ulong()))

    for attribute in [
        (Attribute.CLASS, words(ObjectClass.SECRET_KEY)),
        (Attribute.KEY_TYPE, words(KeyType.RSA)),
        (Attribute.EXTRACTABLE, YES),
        (Attribute.SENSITIVE, NO),
        (Attribute.LABEL, b"other"),
    ]:
        assert generate([attribute]) == TEMPLATE_INCONSISTENT
    assert site.run("warpseal key list").split() == ["k"]
    assert generate([(Attribute.LABEL, b"new"), (Attribute.DERIVE, YES)]) == OK

    site.write("k.pem", site.run("warpseal key public k"))
    site.run("openssl x509 -new -force_pubkey k.pem -key tls.key -subj /CN=k -outform der -out crt")
    certificate = [
        (Attribute.CLASS, words(ObjectClass.CERTIFICATE)),
        (Attribute.VALUE, site.read("crt")),
    ]
    for stored, due in [(NO, TEMPLATE_INCONSISTENT), (YES, OK)]:
        template = module.template([*certificate, (Attribute.TOKEN, stored)])
        assert module("CreateObject", *template, byref(c_ulong())) == due

    point = module.attribute(module.find("k"), Attribute.EC_POINT)
    assert isinstance(point, bytes)
    parameters = words(1, 0, 0, len(point), module.address(point))
    ecdh, secret = module.mechanism(Mechanism.ECDH1_DERIVE, parameters), c_ulong()
    for readable, due in [(NO, TEMPLATE_INCONSISTENT), (YES, OK)]:
        template = module.template([(Attribute.EXTRACTABLE, readable), (Attribute.LABEL, b"s")])
        assert module("DeriveKey", ecdh, module.find("new"), *template, byref(secret)) == due
    assert module.find("s", ObjectClass.SECRET_KEY) == secret.value


def test_a_key_tells_what_may_be_done_with_it(site: Site, module: Module) -> None:
    site.run("warpseal key create x --type x25519")
    private, public = module.find("k"), module.find("k", ObjectClass.PUBLIC_KEY)
    assert [module.attribute(it, DESTROYABLE) for it in (private, public)] == [YES, NO]
    assert module("DestroyObject", public) == module("DestroyObject", private) == ACTION_PROHIBITED
    made_by = module.attribute(private, Attribute.KEY_GEN_MECHANISM)
    assert made_by == words(Mechanism.EC_KEY_PAIR_GEN)
    assert module.attribute(module.find("x"), ALLOWED_MECHANISMS) == words(Mechanism.ECDH1_DERIVE)


def test_each_interface_tells_its_own_version(site: Site, module: Module) -> None:
    library, count, versions = CDLL(str(site.module)), c_ulong(2), [b"\3\2", b"\3\0", b"\2\x28"]
    listed, found = (c_void_p * 9)(), POINTER(c_void_p)()
    assert library.C_GetInterfaceList(listed, byref(count)) == BUFFER_TOO_SMALL
    assert library.C_GetInterfaceList(listed, byref(count)) == OK and count.value == 3
    assert [string_at(functions, 2) for functions in listed[1::3]] == versions
    assert library.C_GetFunctionList(byref(found)) == OK and string_at(found, 2) == versions[2]
    for name, version, flags in [(b"Other", None, 0), (None, b"\3\3", 0), (None, None, 1)]:
        assert library.C_GetInterface(name, version, byref(found), flags) == ARGUMENTS_BAD
    for version, due in [*zip(versions, versions, strict=True), (None, versions[0])]:
        info, module = create_string_buffer(128), Module(site, version)
        assert module.call("GetInfo", info) == OK and info.raw[:2] == due

    ecdsa = module.mechanism(Mechanism.ECDSA_SHA256)
    assert module("Logout") == module("LoginUser", USER, module.pin, len(module.pin), b"a", 1) == OK
    assert module("MessageSignInit", ecdsa, module.find("k")) == FUNCTION_NOT_SUPPORTED
    for flags, due in [(TO_VERIFY, OK), (TO_SIGN | TO_VERIFY, OPERATION_NOT_INITIALIZED)]:
        assert module("SignInit", ecdsa, module.find("k")) == module("SessionCancel", flags) == OK
        assert module.finish("Sign", b"text") == due


def test_ml_dsa_follows_its_context_and_its_hedging(site: Site, module: Module) -> None:
    site.run("warpseal key create d --type ml-dsa-44")
    key, public = module.find("d"), module.find("d", ObjectClass.PUBLIC_KEY)

    def how(hedge: int, context: bytes = b"context") -> bytes:
        parameters = words(hedge, module.address(context), len(context))
        return module.mechanism(Mechanism.ML_DSA, parameters)

    def sign(hedge: int) -> bytes | int:
        room = create_string_buffer(2420)
        failure = module("SignInit", how(hedge), key)
        return failure or module("Sign", b"text", 4, room, byref(c_ulong(2420))) or room.raw

    signature = sign(DETERMINISTIC_REQUIRED)
    assert signature == sign(DETERMINISTIC_REQUIRED) != sign(HEDGE_REQUIRED) != sign(HEDGE_REQUIRED)
    theirs = load_pem_public_key(site.run("warpseal key public d").encode())
    theirs.verify(signature, b"text", b"context")
    assert sign(3) == module("SignInit", how(0, bytes(256)), key) == MECHANISM_PARAM_INVALID
    assert module("SignInit", how(0), module.find("k")) == KEY_TYPE_INCONSISTENT

    for context, due in [(b"context", OK), (b"", SIGNATURE_INVALID)]:
        begin = ("VerifySignatureInit", how(3, context), public, signature, 2420)
        assert module(*begin) == OK and module("VerifySignature", b"text", 4) == due
        assert module(*begin) == module("VerifySignatureUpdate", b"text", 4) == OK
        assert module("VerifyUpdate", b"more", 4) == OPERATION_NOT_INITIALIZED
        assert module("VerifySignatureFinal") == due

    site.run("warpseal key update d --deterministic")
    assert (sign(HEDGE_PREFERRED), sign(HEDGE_REQUIRED)) == (signature, FUNCTION_FAILED)


def test_asking_for_a_ciphertexts_length_makes_no_secret(site: Site, module: Module) -> None:
    site.run("warpseal key create m --type ml-kem-768")
    info, length = (c_ulong * 3)(), c_ulong(1)
    assert module.call("GetMechanismInfo", 0, Mechanism.ML_KEM, info) == OK
    assert info[:2] == [800, 1568]
    key, template = module.find("m", ObjectClass.PUBLIC_KEY), [(Attribute.LABEL, b"s")]
    call = ("EncapsulateKey", module.mechanism(Mechanism.ML_KEM), key, *module.template(template))
    room = create_string_buffer(1088)
    assert module(*call, room, byref(length), byref(c_ulong())) == BUFFER_TOO_SMALL
    assert module(*call, None, byref(length), byref(c_ulong())) == OK and length.value == 1088
    assert module(*call, room, byref(length), byref(c_ulong())) == OK
    assert module.labels(template) == [b"s"]


def test_only_the_id_of_a_key_can_change(site: Site, module: Module) -> None:
    site.run("warpseal key create pkcs11-0123456789abcdef")
    named, key = module.find("k"), module.find("pkcs11-0123456789abcdef")

    def change(handle: int, kind: int, value: bytes) -> int:
        return module("SetAttributeValue", handle, *module.template([(kind, value)]))

    assert change(named, Attribute.LABEL, b"k") == change(key, Attribute.ID, b"new") == OK
    assert module.attribute(key, Attribute.ID) == b"new"
    assert change(key, Attribute.EXTRACTABLE, YES) == ATTRIBUTE_READ_ONLY
    for fixed in (named, module.find("k@1")):
        assert change(fixed, Attribute.ID, b"\2") == ATTRIBUTE_READ_ONLY
    assert Module(site).labels([(Attribute.ID, b"new")]) == [b"new", b"new"]
