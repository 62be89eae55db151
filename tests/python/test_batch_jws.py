"""`batch verify --scheme jws`. PyJWT makes the tokens, and `cryptography` those of ML-DSA."""

import json
import subprocess
from pathlib import Path
from typing import Any

import jwt
import pytest
from batch_command import Row, assert_fail, batch, warpseal
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, mldsa, padding, rsa
from jwt.utils import base64url_decode, base64url_encode

RSA = [rsa.generate_private_key(65537, bits) for bits in (2048, 3072)]
KEYS: dict[str, Any] = {
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "ES384": ec.generate_private_key(ec.SECP384R1()),
    "ES512": ec.generate_private_key(ec.SECP521R1()),
    "ES256K": ec.generate_private_key(ec.SECP256K1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
    "ML-DSA-44": mldsa.MLDSA44PrivateKey.generate(),
    "ML-DSA-65": mldsa.MLDSA65PrivateKey.generate(),
    "ML-DSA-87": mldsa.MLDSA87PrivateKey.generate(),
} | {f"{kind}{bits}": RSA[bits == 384] for kind in ("RS", "PS") for bits in (256, 384, 512)}
OTHER = ec.generate_private_key(ec.SECP256R1())


def encoded(data: bytes | str) -> str:
    return base64url_encode(data.encode() if isinstance(data, str) else data).decode()


def jwk(algorithm: str, key: Any = None, **members: object) -> Row:
    public = (key or KEYS[algorithm]).public_key()
    if algorithm.startswith("ML-DSA"):
        plain = {"kty": "AKP", "pub": encoded(public.public_bytes_raw())}
    else:
        plain = jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True)
    members = plain | {"kid": algorithm, "alg": algorithm} | members
    return {name: value for name, value in members.items() if value is not None}


def token(algorithm: str, key: Any = None, claims: Row | None = None, **members: object) -> str:
    header = {name: it for name, it in ({"kid": algorithm} | members).items() if it is not None}
    if algorithm.startswith("ML-DSA"):
        signed = f"{encoded(json.dumps(header | {'alg': algorithm}))}.{encoded(json.dumps(claims))}"
        return f"{signed}.{encoded(KEYS[algorithm].sign(signed.encode()))}"
    return jwt.encode(claims or {}, key or KEYS[algorithm], algorithm, header)


def with_header(header: str, payload: str = "e30") -> str:
    """Rightly signed by the key of EdDSA."""
    signed = f"{encoded(header)}.{payload}"
    return f"{signed}.{encoded(KEYS['EdDSA'].sign(signed.encode()))}"


def command(folder: Path, keys: list[Row]) -> str:
    (folder / "jwks.json").write_text(json.dumps({"keys": keys}))
    return f"verify --scheme jws --key {folder}/jwks.json"


def verdicts(build: Path, words: str, tokens: list[str]) -> list[bool]:
    return [row["valid"] for row in batch(build, words, [{"token": it} for it in tokens]).rows]


@pytest.mark.parametrize("as_csv", [False, True])
def test_all_algorithms_mix_in_one_file(build: Path, tmp_path: Path, as_csv: bool) -> None:
    words = command(tmp_path, [*map(jwk, KEYS), jwk("ES256", OTHER, kid="other")])
    rows = []
    for length in (0, 3000):
        claims = {"exp": 1, "sub": "x" * length}
        made = [token(algorithm, claims=claims) for algorithm in KEYS]
        for good in [*made, token("ES256", OTHER, claims, kid="other")]:
            header, _, signature = good.split(".")
            rows += [{"token": good}, {"token": f"{header}.e30.{signature}"}]
    status, found, notes = batch(build, words, rows, as_csv=as_csv)
    assert found == [row | {"valid": index % 2 == 0} for index, row in enumerate(rows)]
    assert status == 1 and "claims" in notes and "not judged" in notes
    assert batch(build, words, rows[::2], as_csv=as_csv).status == 0


def test_a_token_cannot_choose_how_it_is_checked(build: Path, tmp_path: Path) -> None:
    keys = [jwk("EdDSA"), jwk("ES256", alg=None), jwk("PS256"), jwk("ES384", use="enc")]
    keys += [jwk("ES256", kid="twice"), jwk("ES256", OTHER, kid="twice")]
    words, good = command(tmp_path, keys), token("EdDSA")
    usual = '"alg":"EdDSA","kid":"EdDSA"'
    cases = [
        (jwt.encode({}, None, "none", {"kid": "EdDSA"}), "alg none"),
        (with_header('{"alg":"NoNe","kid":"EdDSA"}'), "alg none"),
        (token("HS256", json.dumps(keys[0])[1:], kid="EdDSA"), "HMAC"),
        (token("RS256", kid="PS256"), "not that of its key"),
        (token("ES256K", kid="ES256"), "not that of its key"),
        (token("ES384", KEYS["ES384"], kid="ES256"), "not that of its key"),
        (token("ES384"), "rules out verifying"),
        (token("ES256", kid="unknown"), "no key has"),
        (token("ES256", kid="twice"), "several keys"),
        (token("ES256", OTHER, kid=None, jwk=jwk("ES256", OTHER)), "no kid"),
        (with_header('{"alg":"eddsa","kid":"EdDSA"}'), "not known"),
        (with_header(f'{{{usual},"crit":["exp"],"exp":1}}'), "crit"),
        (with_header(f'{{{usual},"cri\\u0074":null}}'), "crit"),
        (with_header(f'{{{usual},"b64":false}}'), "b64"),
        (with_header(f'{{"alg":"none",{usual}}}'), "one alg"),
        (with_header('["EdDSA","EdDSA"]'), "JSON object"),
        (with_header(f'{{{usual},"x":"{"x" * 50_000}"}}'), "64 KiB"),
        (with_header(f"{{{usual}}}", "a+b/"), "three parts"),
        (good + "==", "three parts"),
        (good[:-1] + chr(ord(good[-1]) + 1), "three parts"),
        (good.rpartition(".")[0], "three parts"),
        (good + ".a.b", "JWE"),
        (good[:-2], "length"),
        (None, "no token"),
    ]
    assert_fail(build, words, [({"token": it}, cause) for it, cause in cases])

    signed = token("PS256").rpartition(".")[0]
    salted = padding.PSS(padding.MGF1(hashes.SHA256()), 20)
    wrong = [
        token("ES256", OTHER, jwk=jwk("ES256", OTHER)),
        f"{signed}.{encoded(RSA[0].sign(signed.encode(), salted, hashes.SHA256()))}",
    ]
    right = [f" Bearer {good}\n", with_header(f"{{{usual}}}", ""), token("ES256", x5c=["AA=="])]
    assert verdicts(build, words, wrong + right) == [False] * 2 + [True] * 3


def test_a_short_rsa_signature_fails(build: Path, tmp_path: Path) -> None:
    made = (token("RS256", claims={"n": n}).rpartition(".") for n in range(10_000))
    signed, _, text = next(it for it in made if base64url_decode(it[2])[0] == 0)
    tokens = [f"{signed}.{text}", f"{signed}.{encoded(base64url_decode(text)[1:])}"]
    assert verdicts(build, command(tmp_path, [jwk("RS256")]), tokens) == [True, False]


def test_which_key_a_token_is_under(build: Path, tmp_path: Path) -> None:
    tokens = [token("ES256"), token("ES256", kid=None), token("ES256", kid="other")]
    assert verdicts(build, command(tmp_path, [jwk("ES256")]), tokens) == [True, True, False]
    pem = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    (tmp_path / "key.pem").write_bytes(KEYS["ES256"].public_key().public_bytes(*pem))
    assert all(verdicts(build, f"verify --scheme jws --key {tmp_path}/key.pem", tokens))

    shared = [jwk(it, kid="k", alg=None) for it in ("ES256", "RS256", "EdDSA")]
    tokens = [token(it, kid="k") for it in ("ES256", "RS256", "PS512")]
    tokens.append(with_header('{"alg":"Ed25519","kid":"k"}'))
    assert verdicts(build, command(tmp_path, shared), tokens) == [True] * 4

    many = [token("ES256", nonce=n) for n in range(1100)]
    assert verdicts(build, command(tmp_path, [jwk("ES256")]), many) == [True] * 1100


def test_a_column_reads_the_same_however_it_was_saved(build: Path, tmp_path: Path) -> None:
    words, good = "batch " + command(tmp_path, [jwk("ES256")]), token("ES256")
    for text, encoding in [
        (f"Token\r\n{good}\r\n", "utf-16"),
        (f'"token"\r"{good}"', "utf-8-sig"),
        (f"\n token \n  {good}\t\n\n", "utf-8"),
    ]:
        done = warpseal(build, words, text.encode(encoding))
        assert done.returncode == 0 and b"1 valid" in done.stderr, done
    done = warpseal(build, words, f"{good}\ntoken\n{good}\n".encode())
    assert done.returncode == 2 and b"a row stands above" in done.stderr


def test_what_cannot_work_is_refused_before_any_row(build: Path, tmp_path: Path) -> None:
    words, rows = command(tmp_path, [jwk("ES256")]), [{"jwt": token("ES256")}]
    assert batch(build, f"{words} --column token=jwt", rows, as_csv=True).status == 0
    for others, cause in [
        (words, "--column token=NAME"),
        (f"{words} --hash sha256", "takes no --hash"),
        (words.replace("verify", "sign"), "but verify"),
        ("verify --scheme jws", "needs --key"),
    ]:
        status, found, notes = batch(build, others, rows, as_csv=True)
        assert (status, found) == (2, []) and cause in notes, notes
    assert batch(build, command(tmp_path, [jwk("ES256", use="enc")]), rows).status == 2


def pem(key: Any) -> str:
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(*form).decode()


def with_file(folder: Path, text: str) -> str:
    (folder / "keys").write_text(text)
    return f"verify --scheme jws --key {folder}/keys"


def wrappings(one: str) -> list[str]:
    """A JWK as it comes from `curl -i`, a shell, a chat or `jq`."""
    whole = f'{{"keys":[{one}]}}'
    headers = 'HTTP/2 200\r\nnel: {"max_age":1}\r\n\r\n'
    return [
        one,
        f"[{one}]",
        headers + whole,
        whole + "%",
        f"// {{our}} keys\n```json\n{whole}\n```",
    ]


def forbidding_files() -> list[str]:
    """None lets its key verify a token whose kid is ES256."""
    sealed = jwk("ES256", use="enc", pem=pem(KEYS["ES256"]))
    keys = [sealed, sealed | {"kid": 1}, jwk("ES256", kid="other"), jwk("ES256", key_ops=["sign"])]
    keys += [jwk("ES256", key_ops="deriveKey"), {"keys": [{"keys": [sealed]}]}, {"key": sealed}]
    texts = [*map(json.dumps, keys), json.dumps(jwk("ES256", use="sig"))[:-1] + ',"use":"enc"}']
    two = {"a": pem(KEYS["ES256"]), "ES256": pem(OTHER)}
    return [it for text in texts for it in wrappings(text)] + [
        json.dumps(two),
        "".join(two.values()),
    ]


def test_no_shape_of_a_file_loses_what_it_says_of_a_key(build: Path, tmp_path: Path) -> None:
    rows = [{"token": token("ES256")}]
    for text in forbidding_files():
        assert batch(build, with_file(tmp_path, text), rows).status in (1, 2), text
    lines = "\n".join(json.dumps(jwk(it)) for it in ("EdDSA", "ES256"))
    for text in [*wrappings(json.dumps(jwk("ES256"))), lines]:
        assert batch(build, with_file(tmp_path, text), rows).status == 0, text
    assert "several PEM" in batch(build, with_file(tmp_path, forbidding_files()[-1]), rows).notes


def test_no_other_key_answers_for_one_that_cannot_be_read(build: Path, tmp_path: Path) -> None:
    weak = jwk("RS256", rsa.generate_private_key(65537, 1024), kid="w")
    words = command(tmp_path, [weak, jwk("ES256", kid=None)])
    cases = [(token("ES256", kid="w"), "cannot be read: "), (token("ES256"), "no key has")]
    assert_fail(build, words, [({"token": it}, cause) for it, cause in cases])
    assert verdicts(build, words, [token("ES256", kid=None)]) == [True]
    assert "cannot be read: " in batch(build, f"{words} --key-id w", []).notes


def test_key_id_narrows_a_set(build: Path, tmp_path: Path) -> None:
    words = command(tmp_path, [jwk("ES256"), jwk("EdDSA")]) + " --key-id EdDSA"
    assert verdicts(build, words, [token("ES256"), token("EdDSA")]) == [False, True]


def test_a_restricted_key_fails_only_the_tokens_that_it_forbids(
    build: Path, tmp_path: Path
) -> None:
    options = ["md:sha256", "mgf1_md:sha256", "saltlen:32"]
    make = "openssl req -x509 -noenc -subj /CN=a -keyout key -out cert -newkey rsa-pss"
    make += "".join(f" -pkeyopt rsa_pss_keygen_{it}" for it in options)
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    key = serialization.load_pem_private_key((tmp_path / "key").read_bytes(), None)
    tokens = [token(it, key) for it in ("RS256", "PS256", "PS384")]
    words = f"verify --scheme jws --key {tmp_path}/cert"
    assert verdicts(build, words, tokens) == [False, True, False]

    written = json.loads(warpseal(build, f"pubkey {tmp_path}/cert --format jwk", b"").stdout)
    words = command(tmp_path, [written | {"kid": it} for it in ("RS256", "PS256")] + [jwk("ES256")])
    assert verdicts(build, words, [*tokens[:2], token("ES256")]) == [False, True, True]


def test_no_token_passes_for_a_title(build: Path, tmp_path: Path) -> None:
    words, good = "batch " + command(tmp_path, [jwk("ES256")]), token("ES256")
    for above in [
        f"Bearer {good}x",
        "bearer null",
        jwt.encode({}, None, "none"),
        good[:30],
        "a.b.c",
    ]:
        for text in [f"{above}\ntoken\n{good}\n", f"1,{above}\n\nid,token\n2,{good}\n"]:
            done = warpseal(build, words, text.encode())
            assert done.returncode == 2 and b"a row stands above" in done.stderr, text
    assert warpseal(build, words, f"Seen on 1.2.2026\n\ntoken\n{good}\n".encode()).returncode == 0
